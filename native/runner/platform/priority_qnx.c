#include "priority_qnx.h"

#include <pthread.h>
#include <sched.h>

/* The highest that needs no privilege. */
#define URGENT_PRIORITY 63
#define RAISED_MS 10
#define LOWERED_MS 90

static pthread_t supervisor, guard;
static bool guarded;
static int usual_priority;
static int64_t deadline_at;

/* The supervisor never lowers itself meanwhile: the spinner would preempt it inside that call, where a C
 * library may hold the lock that raising it again needs. */
static void *raise_from_deadline_on(void *unused)
{
    for (int64_t left; (left = deadline_at - now_ms()) > 0;)
        poll(NULL, 0, left < INT_MAX ? (int)left : INT_MAX);
    do {
        pthread_setschedprio(supervisor, URGENT_PRIORITY);
        poll(NULL, 0, RAISED_MS);
        pthread_setschedprio(supervisor, usual_priority);
    } while (poll(NULL, 0, LOWERED_MS) == 0 || errno == EINTR);
    return unused;
}

void priority_guard_begin(int64_t deadline_ms)
{
    int policy;
    struct sched_param usual;
    sigset_t all, before;
    supervisor = pthread_self();
    deadline_at = now_ms() + deadline_ms;
    if (pthread_getschedparam(supervisor, &policy, &usual) != 0)
        return;
    usual_priority = usual.sched_priority;
    /* The guard inherits this mask, so it cannot take the SIGALRM that ends a wait for dumper. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    guarded = pthread_create(&guard, NULL, raise_from_deadline_on, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (guarded)
        pthread_setschedprio(guard, URGENT_PRIORITY);
}

void priority_guard_end(void)
{
    if (!guarded)
        return;
    pthread_cancel(guard);
    pthread_join(guard, NULL);
    if (now_ms() >= deadline_at)
        pthread_setschedprio(supervisor, usual_priority);
    guarded = false;
}
