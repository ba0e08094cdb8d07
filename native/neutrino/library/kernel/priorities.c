/* Policies and priorities. They are recorded, and order queues. Applying them could take the machine down. */
#include "calls.h"

#include <sys/syscall.h>

#include "../libc/thread_ids.h"

#define LARGEST_TID 0x400000

/* Kept in the last bytes of a pthread_attr_t, which glibc and musl clear and never use. */
struct wanted {
    bool is_explicit, has_policy;
    uint8_t policy, priority;
};

/* A thread that pthread_create made, or that has asked about itself. */
struct thread {
    pthread_t id;
    pid_t tid;
    int policy, priority;
    /* Its neutrino_own_priority, once it has begun. */
    int *in_use;
    void *(*start)(void *), *argument;
    struct thread *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_key_t own_entry;
static struct thread *threads;
static bool has_foreign_threads;

static void forget(void *entry)
{
    pthread_mutex_lock(&lock);
    struct thread **link = &threads;
    while (*link != entry)
        link = &(*link)->next;
    *link = (*link)->next;
    pthread_mutex_unlock(&lock);
    free(entry);
}

static void hold(void)
{
    pthread_mutex_lock(&lock);
}

static void release(void)
{
    pthread_mutex_unlock(&lock);
}

static void take_over(struct thread *thread)
{
    thread->tid = (pid_t)syscall(SYS_gettid);
    thread->in_use = &neutrino_own_priority;
    neutrino_own_priority = thread->priority;
    pthread_setspecific(own_entry, thread);
}

/* Linux makes a thread's CPU clock from its tid. */
static pid_t tid_of(pthread_t id)
{
    clockid_t clock;
    bool is_address = (intptr_t)id > LARGEST_TID;
    return is_address && pthread_getcpuclockid(id, &clock) == 0 ? ~(clock >> 3) : 0;
}

/* With the lock held. Linux uses an id again, so an entry of a std::thread that has ended must not match. */
static struct thread *find_listed(pthread_t id)
{
    struct thread *thread = threads;
    while (thread && !(pthread_equal(thread->id, id) && (!thread->tid || thread->tid == tid_of(id))))
        thread = thread->next;
    return thread;
}

/* Takes up the priority that another thread gave to this one, which our pthread_create did not start. */
static void update_priority(void)
{
    if (!__atomic_load_n(&has_foreign_threads, __ATOMIC_RELAXED) || pthread_getspecific(own_entry) ||
        pthread_mutex_trylock(&lock) != 0)
        return;
    struct thread *thread = find_listed(pthread_self());
    if (thread)
        take_over(thread);
    release();
}

__attribute__((constructor(102))) static void prepare(void)
{
    pthread_key_create(&own_entry, forget);
    pthread_atfork(hold, release, release);
    neutrino_update_priority = update_priority;
}

/* With the lock held. An id of 0 is the caller's. NULL if there is no memory. */
static struct thread *find(pthread_t id)
{
    id = neutrino_whole_id(id);
    bool is_own = pthread_equal(id, pthread_self());
    struct thread *thread = is_own ? pthread_getspecific(own_entry) : NULL;
    if (!thread && !(thread = find_listed(id)) && (thread = malloc(sizeof *thread))) {
        *thread = (struct thread){
            .id = id, .tid = tid_of(id), .policy = SCHED_RR, .priority = DEFAULT_PRIORITY, .next = threads};
        threads = thread;
        if (!is_own)
            __atomic_store_n(&has_foreign_threads, true, __ATOMIC_RELAXED);
    }
    if (thread && is_own && !thread->in_use)
        take_over(thread);
    return thread;
}

/* A read() or a write() says nothing to the broker, which goes by the thread's last call. */
static void tell_broker(void)
{
    if (neutrino_has_world())
        neutrino_ask((struct packet){.operation = SET_PRIORITY}, NO_PARTS);
}

static bool is_policy(int policy)
{
    return policy == SCHED_FIFO || policy == SCHED_RR || policy == SCHED_OTHER;
}

int neutrino_pthread_setschedparam(pthread_t id, int policy, const struct sched_param *parameters)
{
    int priority = parameters->sched_priority;
    if (priority < 1 || priority > MAX_PRIORITY || !(is_policy(policy) || policy == SCHED_NOCHANGE))
        return EINVAL;
    hold();
    struct thread *thread = find(id);
    bool is_own = thread && thread->in_use == &neutrino_own_priority;
    if (thread) {
        thread->policy = policy == SCHED_NOCHANGE ? thread->policy : policy;
        thread->priority = priority;
        if (thread->in_use)
            __atomic_store_n(thread->in_use, priority, __ATOMIC_RELAXED);
    }
    release();
    if (is_own) {
        neutrino_client_priority = 0;
        tell_broker();
    }
    return thread ? EOK : ENOMEM;
}

int neutrino_pthread_getschedparam(pthread_t id, int *policy, struct sched_param *parameters)
{
    hold();
    struct thread *thread = find(id);
    if (thread && policy)
        *policy = thread->policy;
    if (thread && parameters)
        parameters->sched_priority = thread->priority;
    release();
    return thread ? EOK : ENOMEM;
}

int neutrino_pthread_setschedprio(pthread_t id, int priority)
{
    return neutrino_pthread_setschedparam(id, SCHED_NOCHANGE,
                                          &(struct sched_param){.sched_priority = priority});
}

static struct wanted *wanted_in(const pthread_attr_t *attributes)
{
    return (struct wanted *)(attributes + 1) - 1;
}

static void *begin(void *entry)
{
    struct thread *thread = entry;
    hold();
    take_over(thread);
    release();
    if (__atomic_load_n(&neutrino_own_priority, __ATOMIC_RELAXED) != DEFAULT_PRIORITY)
        tell_broker();
    return thread->start(thread->argument);
}

int neutrino_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*start)(void *),
                            void *argument)
{
    struct wanted wanted = attributes ? *wanted_in(attributes) : (struct wanted){0};
    struct thread *thread = calloc(1, sizeof *thread);
    hold();
    const struct thread *parent = find(0);
    int error = EAGAIN;
    if (thread && parent) {
        thread->policy = wanted.is_explicit && wanted.has_policy ? wanted.policy : parent->policy;
        thread->priority = wanted.is_explicit && wanted.priority ? wanted.priority : parent->priority;
        thread->start = start;
        thread->argument = argument;
        error = pthread_create(&thread->id, attributes, begin, thread);
    }
    if (!error) {
        thread->next = threads;
        threads = thread;
        neutrino_remember_id(thread->id);
        if (id)
            *id = thread->id;
    }
    release();
    if (error)
        free(thread);
    return error;
}

int neutrino_pthread_create_narrow(int *id, const pthread_attr_t *attributes, void *(*start)(void *),
                                   void *argument)
{
    pthread_t whole;
    int error = neutrino_pthread_create(&whole, attributes, start, argument);
    if (!error && id)
        *id = (int)(uintptr_t)whole;
    return error;
}

int neutrino_pthread_attr_setinheritsched(pthread_attr_t *attributes, int inherits)
{
    wanted_in(attributes)->is_explicit = inherits == PTHREAD_EXPLICIT_SCHED;
    return inherits == PTHREAD_EXPLICIT_SCHED || inherits == PTHREAD_INHERIT_SCHED ? EOK : EINVAL;
}

int neutrino_pthread_attr_getinheritsched(const pthread_attr_t *attributes, int *inherits)
{
    *inherits = wanted_in(attributes)->is_explicit ? PTHREAD_EXPLICIT_SCHED : PTHREAD_INHERIT_SCHED;
    return EOK;
}

int neutrino_pthread_attr_setschedpolicy(pthread_attr_t *attributes, int policy)
{
    wanted_in(attributes)->has_policy = is_policy(policy);
    wanted_in(attributes)->policy = (uint8_t)policy;
    return is_policy(policy) || policy == SCHED_NOCHANGE ? EOK : EINVAL;
}

int neutrino_pthread_attr_getschedpolicy(const pthread_attr_t *attributes, int *policy)
{
    *policy = wanted_in(attributes)->has_policy ? wanted_in(attributes)->policy : SCHED_NOCHANGE;
    return EOK;
}

int neutrino_pthread_attr_setschedparam(pthread_attr_t *attributes, const struct sched_param *parameters)
{
    if (parameters->sched_priority < 0 || parameters->sched_priority > MAX_PRIORITY)
        return EINVAL;
    wanted_in(attributes)->priority = (uint8_t)parameters->sched_priority;
    return EOK;
}

int neutrino_pthread_attr_getschedparam(const pthread_attr_t *attributes, struct sched_param *parameters)
{
    parameters->sched_priority = wanted_in(attributes)->priority;
    return EOK;
}

/* Finds a thread by QNX's numbers, in which 0 is the caller. */
static int id_of(pid_t pid, int tid, pthread_t *id)
{
    *id = 0;
    if (pid && pid != getpid()) {
        neutrino_explain("On Linux, a process can reach only its own priorities: run this on a QNX target.");
        return ENOTSUP;
    }
    pthread_t given = (pthread_t)(intptr_t)tid;
    *id = neutrino_whole_id(given);
    if (*id != given)
        return EOK;
    hold();
    for (struct thread *thread = threads; thread; thread = thread->next)
        if (thread->tid == tid)
            *id = thread->id;
    release();
    return *id != given ? EOK : ESRCH;
}

static long get(pid_t pid, int tid, struct sched_param *parameters)
{
    pthread_t id;
    int policy = 0, error = id_of(pid, tid, &id);
    return error || (error = neutrino_pthread_getschedparam(id, &policy, parameters)) ? -error : policy;
}

static long set(pid_t pid, int tid, int policy, const struct sched_param *parameters)
{
    pthread_t id;
    int error = id_of(pid, tid, &id);
    return -(error ? error : neutrino_pthread_setschedparam(id, policy, parameters));
}

CALL_WITH_RESULT(int, SchedGet, (pid_t pid, int tid, struct sched_param *parameters),
                 get(pid, tid, parameters))
CALL(SchedSet, (pid_t pid, int tid, int policy, const struct sched_param *parameters),
     set(pid, tid, policy, parameters))
CALL(SchedYield, (void), sched_yield())

unsigned SchedGetCpuNum(void)
{
    return (unsigned)sched_getcpu();
}

int neutrino_sched_getscheduler(pid_t pid)
{
    return SchedGet(pid, 0, NULL);
}

int neutrino_sched_setscheduler(pid_t pid, int policy, const struct sched_param *parameters)
{
    int former = SchedGet(pid, 0, NULL);
    return former < 0 || SchedSet(pid, 0, policy, parameters) < 0 ? -1 : former;
}

int neutrino_sched_getparam(pid_t pid, struct sched_param *parameters)
{
    return SchedGet(pid, 0, parameters) < 0 ? -1 : 0;
}

int neutrino_sched_setparam(pid_t pid, const struct sched_param *parameters)
{
    return SchedSet(pid, 0, SCHED_NOCHANGE, parameters);
}

int neutrino_sched_get_priority_min(int policy)
{
    return (int)with_errno(is_policy(policy) ? 1 : -EINVAL);
}

int neutrino_sched_get_priority_max(int policy)
{
    return (int)with_errno(is_policy(policy) ? MAX_PRIORITY : -EINVAL);
}

int neutrino_getprio(pid_t pid)
{
    struct sched_param parameters = {0};
    return SchedGet(pid, 0, &parameters) < 0 ? -1 : parameters.sched_priority;
}

int neutrino_setprio(pid_t pid, int priority)
{
    struct sched_param parameters = {.sched_priority = priority};
    int former = neutrino_getprio(pid);
    return former < 0 || SchedSet(pid, 0, SCHED_NOCHANGE, &parameters) < 0 ? -1 : former;
}

/* glibc keeps a ceiling in these bits and takes none over 99. musl leaves them unused. */
#define CEILING_SHIFT 12
#define CEILING_BITS (0xffu << CEILING_SHIFT)

int neutrino_pthread_mutexattr_setprioceiling(pthread_mutexattr_t *attributes, int ceiling)
{
    unsigned bits;
    if (ceiling < 1 || ceiling > MAX_PRIORITY)
        return EINVAL;
    memcpy(&bits, attributes, sizeof bits);
    bits = (bits & ~CEILING_BITS) | (unsigned)ceiling << CEILING_SHIFT;
    memcpy(attributes, &bits, sizeof bits);
    return EOK;
}

int neutrino_pthread_mutexattr_getprioceiling(const pthread_mutexattr_t *attributes, int *ceiling)
{
    unsigned bits;
    memcpy(&bits, attributes, sizeof bits);
    *ceiling = (int)max((bits & CEILING_BITS) >> CEILING_SHIFT, 1u);
    return EOK;
}

/* A ceiling would raise the owner's real priority. */
int neutrino_pthread_mutexattr_setprotocol(pthread_mutexattr_t *attributes, int protocol)
{
    return pthread_mutexattr_setprotocol(attributes,
                                         protocol == PTHREAD_PRIO_PROTECT ? PTHREAD_PRIO_NONE : protocol);
}
