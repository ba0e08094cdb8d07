/* Thread ids in an int. That is their type on QNX, and on Linux they are twice as long. */
#include "thread_ids.h"

#include <sys/syscall.h>

/* The number of the main thread on QNX. */
#define FIRST_THREAD 1

struct known {
    pthread_t id;
    /* What gettid gave it, if it has asked. On QNX that is its id. */
    pid_t tid;
    struct known *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Linux uses an ended thread's id again, which bounds this list. */
static struct known *all;
static pthread_t main_thread;

static void hold(void)
{
    pthread_mutex_lock(&lock);
}

static void release(void)
{
    pthread_mutex_unlock(&lock);
}

static void begin_child(void)
{
    main_thread = pthread_self();
    release();
}

__attribute__((constructor(101))) static void prepare(void)
{
    main_thread = pthread_self();
    pthread_atfork(hold, release, begin_child);
}

static struct known *find(uint32_t number)
{
    struct known *found = all;
    while (found && (uint32_t)(uintptr_t)found->id != number && (uint32_t)found->tid != number)
        found = found->next;
    return found;
}

static void remember(pthread_t id, pid_t tid)
{
    hold();
    struct known *entry = NULL;
    for (struct known *each = all; each; each = each->next) {
        each->tid = each->tid == tid ? 0 : each->tid;
        entry = (uint32_t)(uintptr_t)each->id == (uint32_t)(uintptr_t)id ? each : entry;
    }
    if (!entry && (entry = calloc(1, sizeof *entry))) {
        entry->next = all;
        all = entry;
    }
    if (entry) {
        entry->id = id;
        entry->tid = tid ? tid : entry->tid;
    }
    release();
}

void neutrino_remember_id(pthread_t id)
{
    remember(id, 0);
}

__attribute__((weak)) pid_t neutrino_gettid(void)
{
    static __thread pid_t remembered;
    pid_t tid = (pid_t)syscall(SYS_gettid);
    /* The main thread's number is the pid, and needs no entry. */
    if (tid != remembered && (remembered = tid) != getpid())
        remember(pthread_self(), tid);
    return tid;
}

pthread_t neutrino_whole_id(pthread_t id)
{
    uintptr_t whole = (uintptr_t)id;
    uint32_t number = (uint32_t)whole;
    if (whole != number && whole != (uintptr_t)(int32_t)number)
        return id;
    if (!number || number == (uint32_t)(uintptr_t)pthread_self())
        return pthread_self();
    if (number == FIRST_THREAD || number == (uint32_t)getpid() || number == (uint32_t)(uintptr_t)main_thread)
        return main_thread;
    hold();
    const struct known *entry = find(number);
    id = entry ? entry->id : id;
    release();
    return id;
}

int neutrino_pthread_join(pthread_t id, void **result)
{
    return pthread_join(neutrino_whole_id(id), result);
}

int neutrino_pthread_detach(pthread_t id)
{
    return pthread_detach(neutrino_whole_id(id));
}

int neutrino_pthread_cancel(pthread_t id)
{
    return pthread_cancel(neutrino_whole_id(id));
}

int neutrino_pthread_kill(pthread_t id, int signal)
{
    return pthread_kill(neutrino_whole_id(id), signal);
}
