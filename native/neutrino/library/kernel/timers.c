/* Timers that send pulses, and timeouts. The broker keeps them, so they add no thread and no signal. */
#include "calls.h"

/* Linux keeps the timers of timer_create that send a signal or start a thread. Their ids begin here. */
#define FIRST_LINUX_TIMER 0x10000
#define MAX_LINUX_TIMERS 4096

#define MESSAGE_STATES (_NTO_TIMEOUT_SEND | _NTO_TIMEOUT_RECEIVE | _NTO_TIMEOUT_REPLY)

static long create(clockid_t clock, const struct sigevent *event)
{
    struct sigevent sent = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    if (event)
        sent = neutrino_event(event);
    long result =
        neutrino_ask((struct packet){.operation = CREATE_TIMER, .id = clock}, ONE_PART(&sent, sizeof sent));
    if (result == -ENOTSUP)
        neutrino_explain(
            "On Linux, only a timer of timer_create can start a thread: run this on a QNX target.");
    return result;
}

static long set(int id, int flags, const struct _itimer *time, struct _itimer *old)
{
    struct packet packet = {.operation = SET_TIMER, .id = id, .code = flags};
    return neutrino_call(&packet, ONE_PART(time, time ? sizeof *time : 0),
                         ONE_PART(old, old ? sizeof *old : 0), BRIEFLY);
}

CALL_WITH_RESULT(int, TimerCreate, (clockid_t clock, const struct sigevent *event), create(clock, event))
CALL(TimerDestroy, (int id), neutrino_ask((struct packet){.operation = DESTROY_TIMER, .id = id}, NO_PARTS))
CALL(TimerSettime, (int id, int flags, const struct _itimer *time, struct _itimer *old),
     set(id, flags, time, old))

static struct linux_timer {
    bool is_used;
    timer_t id;
} linux_timers[MAX_LINUX_TIMERS];

/* NULL if the timer is the broker's. */
static struct linux_timer *of_linux(int timer)
{
    unsigned index = (unsigned)timer - FIRST_LINUX_TIMER;
    return index < MAX_LINUX_TIMERS && __atomic_load_n(&linux_timers[index].is_used, __ATOMIC_ACQUIRE)
               ? &linux_timers[index]
               : NULL;
}

static int create_on_linux(clockid_t clock, struct sigevent *event)
{
    for (int index = 0; index < MAX_LINUX_TIMERS; index++) {
        struct linux_timer *timer = &linux_timers[index];
        if (__atomic_exchange_n(&timer->is_used, true, __ATOMIC_ACQUIRE))
            continue;
        if (timer_create(clock, event, &timer->id) == 0)
            return FIRST_LINUX_TIMER + index;
        __atomic_store_n(&timer->is_used, false, __ATOMIC_RELEASE);
        return -1;
    }
    return (int)with_errno(-EAGAIN);
}

int neutrino_timer_create(clockid_t clock, struct sigevent *event, int *timer)
{
    int type = event ? event->sigev_notify : SIGEV_SIGNAL;
    bool is_for_linux = type == SIGEV_SIGNAL || type == SIGEV_NONE || type == SIGEV_THREAD;
    int number = is_for_linux ? create_on_linux(clock, event) : TimerCreate(clock, event);
    if (number >= 0)
        *timer = number;
    return number < 0 ? -1 : 0;
}

int neutrino_timer_delete(int timer)
{
    struct linux_timer *own = of_linux(timer);
    if (!own)
        return TimerDestroy(timer);
    int result = timer_delete(own->id);
    __atomic_store_n(&own->is_used, false, __ATOMIC_RELEASE);
    return result;
}

static bool is_valid(const struct timespec *time)
{
    return time->tv_sec >= 0 && (unsigned long)time->tv_nsec < NANOSECONDS;
}

static int exchange(int number, int flags, const struct _itimer *time, struct itimerspec *old)
{
    struct _itimer left;
    if (TimerSettime(number, flags, time, &left) < 0)
        return -1;
    if (old) {
        nsec2timespec(&old->it_value, left.nsec);
        nsec2timespec(&old->it_interval, left.interval_nsec);
    }
    return 0;
}

int neutrino_timer_settime(int timer, int flags, const struct itimerspec *time, struct itimerspec *old)
{
    if (of_linux(timer))
        return timer_settime(of_linux(timer)->id, flags, time, old);
    if (!is_valid(&time->it_value) || !is_valid(&time->it_interval))
        return (int)with_errno(-EINVAL);
    struct _itimer wanted = {timespec2nsec(&time->it_value), timespec2nsec(&time->it_interval)};
    return exchange(timer, flags, &wanted, old);
}

int neutrino_timer_gettime(int timer, struct itimerspec *left)
{
    return of_linux(timer) ? timer_gettime(of_linux(timer)->id, left) : exchange(timer, 0, NULL, left);
}

/* Every expiry queues a pulse, so none is an overrun. */
int neutrino_timer_getoverrun(int timer)
{
    return of_linux(timer) ? timer_getoverrun(of_linux(timer)->id) : exchange(timer, 0, NULL, NULL);
}

static long set_timeout(clockid_t clock, int states, const struct sigevent *event, const uint64_t *limit,
                        uint64_t *left)
{
    if ((states & ~(MESSAGE_STATES | TIMER_ABSTIME)) || (event && SIGEV_GET_TYPE(event) != SIGEV_UNBLOCK)) {
        neutrino_explain(
            "On Linux, TimerTimeout can only unblock a send or a receive: run this on a QNX target.");
        return -ENOTSUP;
    }
    if (left)
        *left = limit ? *limit : 0;
    struct packet packet = {.operation = SET_TIMEOUT, .id = clock, .code = states};
    packet.value = limit ? (int64_t)*limit : 0;
    return neutrino_ask(packet, NO_PARTS);
}

CALL_WITH_RESULT(int, TimerTimeout,
                 (clockid_t clock, int states, const struct sigevent *event, const uint64_t *limit,
                  uint64_t *left),
                 set_timeout(clock, states, event, limit, left))

int timer_timeout(clockid_t clock, int states, const struct sigevent *event, const struct timespec *limit,
                  struct timespec *left)
{
    uint64_t nanoseconds = limit ? timespec2nsec(limit) : 0;
    if (left)
        nsec2timespec(left, nanoseconds);
    return TimerTimeout(clock, states, event, &nanoseconds, NULL);
}
