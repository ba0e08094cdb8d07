/* Timers that send pulses, and timeouts. The broker keeps them, so they add no thread and no signal. */
#include "calls.h"

/* Neither Linux nor its C libraries give a timer an id in this range. */
#define FIRST_TIMER_ID 0x70000000L
#define TIMER_IDS 0x10000

#define MESSAGE_STATES (_NTO_TIMEOUT_SEND | _NTO_TIMEOUT_RECEIVE | _NTO_TIMEOUT_REPLY)

static long create(clockid_t clock, const struct sigevent *event)
{
    struct sigevent alarm = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGALRM};
    return neutrino_ask((struct packet){.operation = CREATE_TIMER, .id = clock},
                        ONE_PART(event ? event : &alarm, sizeof alarm));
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

/* The broker's number for a timer, or -1 if it is Linux's. */
static int number_of(timer_t timer)
{
    unsigned long number = (unsigned long)timer - FIRST_TIMER_ID;
    return number < TIMER_IDS ? (int)number : -1;
}

int neutrino_timer_create(clockid_t clock, struct sigevent *event, timer_t *timer)
{
    int type = event ? event->sigev_notify : SIGEV_SIGNAL;
    if (type == SIGEV_SIGNAL || type == SIGEV_NONE || type == SIGEV_THREAD)
        return timer_create(clock, event, timer);
    int number = TimerCreate(clock, event);
    if (number >= 0)
        *timer = (timer_t)(FIRST_TIMER_ID + number);
    return number < 0 ? -1 : 0;
}

int neutrino_timer_delete(timer_t timer)
{
    return number_of(timer) < 0 ? timer_delete(timer) : TimerDestroy(number_of(timer));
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

int neutrino_timer_settime(timer_t timer, int flags, const struct itimerspec *time, struct itimerspec *old)
{
    if (number_of(timer) < 0)
        return timer_settime(timer, flags, time, old);
    if (!is_valid(&time->it_value) || !is_valid(&time->it_interval))
        return (int)with_errno(-EINVAL);
    struct _itimer wanted = {timespec2nsec(&time->it_value), timespec2nsec(&time->it_interval)};
    return exchange(number_of(timer), flags, &wanted, old);
}

int neutrino_timer_gettime(timer_t timer, struct itimerspec *left)
{
    return number_of(timer) < 0 ? timer_gettime(timer, left) : exchange(number_of(timer), 0, NULL, left);
}

/* Every expiry queues a pulse, so none is an overrun. */
int neutrino_timer_getoverrun(timer_t timer)
{
    return number_of(timer) < 0 ? timer_getoverrun(timer) : exchange(number_of(timer), 0, NULL, NULL);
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
