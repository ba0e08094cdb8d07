/* QNX's additions to threads, and the calls in which it allows more than Linux does. */
#include "thread_ids.h"

#include <mqueue.h>
#include <semaphore.h>

#define LINUX_NAME_BYTES 16
/* Linux's C libraries need far more stack than QNX's. */
#define SMALLEST_STACK (128 * 1024)

int neutrino_pthread_setname_np(pthread_t id, const char *name)
{
    char start[LINUX_NAME_BYTES];
    snprintf(start, sizeof start, "%s", name ? name : "");
    return pthread_setname_np(neutrino_whole_id(id), start);
}

int neutrino_pthread_getname_np(pthread_t id, char *name, size_t size)
{
    char whole[LINUX_NAME_BYTES] = "";
    int error = pthread_getname_np(neutrino_whole_id(id), whole, sizeof whole);
    snprintf(name, size, "%s", whole);
    return error;
}

int neutrino_pthread_attr_setstacksize(pthread_attr_t *attributes, size_t size)
{
    return pthread_attr_setstacksize(attributes, size < SMALLEST_STACK ? SMALLEST_STACK : size);
}

/* musl can wait only by the time of day. */
static struct timespec as_time_of_day(const struct timespec *deadline)
{
    struct timespec time;
    nsec2timespec(&time, clock_gettime_rt_ns() + timespec2nsec(deadline) - clock_gettime_mon_ns());
    return time;
}

int pthread_timedjoin(pthread_t id, void **result, const struct timespec *deadline)
{
    return pthread_timedjoin_np(neutrino_whole_id(id), result, deadline);
}

int pthread_timedjoin_monotonic(pthread_t id, void **result, const struct timespec *deadline)
{
    struct timespec time = as_time_of_day(deadline);
    return pthread_timedjoin_np(neutrino_whole_id(id), result, &time);
}

int pthread_mutex_timedlock_monotonic(pthread_mutex_t *mutex, const struct timespec *deadline)
{
    struct timespec time = as_time_of_day(deadline);
    return pthread_mutex_timedlock(mutex, &time);
}

int sem_timedwait_monotonic(sem_t *semaphore, const struct timespec *deadline)
{
    struct timespec time = as_time_of_day(deadline);
    return sem_timedwait(semaphore, &time);
}

int mq_timedsend_monotonic(mqd_t queue, const char *data, size_t size, unsigned priority,
                           const struct timespec *deadline)
{
    struct timespec time = as_time_of_day(deadline);
    return mq_timedsend(queue, data, size, priority, &time);
}

ssize_t mq_timedreceive_monotonic(mqd_t queue, char *data, size_t size, unsigned *priority,
                                  const struct timespec *deadline)
{
    struct timespec time = as_time_of_day(deadline);
    return mq_timedreceive(queue, data, size, priority, &time);
}

/* A thread in pthread_sleepon_wait. The list is guarded by the lock that its callers hold. */
struct sleeper {
    const volatile void *address;
    pthread_cond_t woken;
    struct sleeper *next;
};

static pthread_mutex_t sleepon_lock = PTHREAD_MUTEX_INITIALIZER;
static struct sleeper *sleepers;

int pthread_sleepon_lock(void)
{
    return pthread_mutex_lock(&sleepon_lock);
}

int pthread_sleepon_unlock(void)
{
    return pthread_mutex_unlock(&sleepon_lock);
}

static void stop_sleeping(void *sleeper)
{
    struct sleeper **link = &sleepers;
    while (*link != sleeper)
        link = &(*link)->next;
    *link = (*link)->next;
}

/* A limit of 0 is none. */
int pthread_sleepon_timedwait(const volatile void *address, uint64_t nanoseconds)
{
    struct sleeper sleeper = {address, PTHREAD_COND_INITIALIZER, NULL}, **last = &sleepers;
    struct timespec deadline;
    int error;
    nsec2timespec(&deadline, clock_gettime_rt_ns() + nanoseconds);
    while (*last)
        last = &(*last)->next;
    *last = &sleeper;
    pthread_cleanup_push(stop_sleeping, &sleeper);
    error = nanoseconds ? pthread_cond_timedwait(&sleeper.woken, &sleepon_lock, &deadline)
                        : pthread_cond_wait(&sleeper.woken, &sleepon_lock);
    pthread_cleanup_pop(1);
    return error;
}

int pthread_sleepon_wait(const volatile void *address)
{
    return pthread_sleepon_timedwait(address, 0);
}

static int wake(const volatile void *address, size_t count)
{
    for (struct sleeper *sleeper = sleepers; sleeper && count > 0; sleeper = sleeper->next)
        if (sleeper->address == address) {
            sleeper->address = sleeper;
            pthread_cond_signal(&sleeper->woken);
            count--;
        }
    return EOK;
}

int pthread_sleepon_signal(const volatile void *address)
{
    return wake(address, 1);
}

int pthread_sleepon_broadcast(const volatile void *address)
{
    return wake(address, SIZE_MAX);
}
