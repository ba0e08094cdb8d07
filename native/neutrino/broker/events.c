#include "events.h"

#include <sys/syscall.h>

/* A broker that was stopped for long does not make up for more expiries than these. */
#define MAX_MISSED_EXPIRIES 1000

struct registered {
    struct link link;
    pid_t owner, server;
    int64_t handle;
    struct sigevent event;
};

struct timer {
    struct link link;
    pid_t owner, tid;
    int id, priority;
    clockid_t clock;
    struct sigevent event;
    uint64_t period;
    struct alarm alarm;
};

void (*wake_poll)(int open_number);
static struct link registry = EMPTY_LIST(registry), timers = EMPTY_LIST(timers);
static size_t registered_count, timer_count;

int64_t event_register(pid_t owner, pid_t server, const struct sigevent *event)
{
    static int64_t last_handle;
    if (registered_count == MAX_REGISTERED_EVENTS)
        return -EAGAIN;
    struct registered *registered = allocate(sizeof *registered);
    *registered =
        (struct registered){.owner = owner, .server = server, .handle = ++last_handle, .event = *event};
    list_append(&registry, &registered->link);
    registered_count++;
    return registered->handle;
}

static struct registered *find_registered(pid_t owner, int64_t handle)
{
    EACH(struct registered, registered, &registry)
        if (registered->owner == owner && registered->handle == handle)
            return registered;
    return NULL;
}

int event_unregister(pid_t owner, int64_t handle)
{
    struct registered *registered = find_registered(owner, handle);
    if (!registered)
        return -EINVAL;
    list_remove(&registered->link);
    registered_count--;
    free(registered);
    return 0;
}

/* Replaces a handle by the event that was registered. Only an updateable one keeps the value that came. */
static int resolve(pid_t owner, pid_t server, struct sigevent *event)
{
    int64_t handle;
    union sigval value = event->sigev_value;
    if (!(event->sigev_notify & SIGEV_FLAG_HANDLE))
        return 0;
    memcpy(&handle, (char *)event + EVENT_HANDLE_OFFSET, sizeof handle);
    const struct registered *registered = find_registered(owner, handle);
    if (!registered || (server != owner && registered->server && registered->server != server))
        return -EACCES;
    *event = registered->event;
    if (event->sigev_notify & SIGEV_FLAG_UPDATEABLE)
        event->sigev_value = value;
    return 0;
}

static int check(pid_t owner, const struct sigevent *event)
{
    switch (SIGEV_GET_TYPE(event)) {
    case SIGEV_PULSE: {
        const struct connection *connection = connection_named(owner, event->sigev_coid);
        return connection && connection->client ? 0 : -EBADF;
    }
    case SIGEV_SIGNAL:
    case SIGEV_SIGNAL_CODE:
    case SIGEV_SIGNAL_THREAD:
        return event->sigev_signo >= 0 && event->sigev_signo < NSIG ? 0 : -EINVAL;
    case SIGEV_NONE:
    case EVENT_FOR_POLL:
        return 0;
    }
    return SIGEV_GET_TYPE(event) == SIGEV_THREAD ? -ENOTSUP : -EINVAL;
}

/* Linux lets a process give another's signal only a negative code. */
static int send_signal(pid_t owner, pid_t tid, const struct sigevent *event)
{
    int type = SIGEV_GET_TYPE(event), number = event->sigev_signo, code = (int8_t)event->sigev_code;
    siginfo_t info = {.si_signo = number,
                      .si_code = type != SIGEV_SIGNAL && code <= SI_NOTIFY ? code : SI_QUEUE};
    info.si_value = event->sigev_value;
    long result = type == SIGEV_SIGNAL_THREAD && tid
                      ? syscall(SYS_rt_tgsigqueueinfo, owner, tid, number, &info)
                      : syscall(SYS_rt_sigqueueinfo, owner, number, &info);
    return result < 0 ? -errno : 0;
}

static int fire(pid_t owner, pid_t tid, int inherited_priority, const struct sigevent *event)
{
    int result = check(owner, event), type = SIGEV_GET_TYPE(event), priority = event->sigev_priority;
    if (result < 0 || type == SIGEV_NONE)
        return result;
    if (type == EVENT_FOR_POLL)
        return wake_poll(event->sigev_value.sival_int), 0;
    if (type != SIGEV_PULSE)
        return send_signal(owner, tid, event);
    const struct client *client = connection_named(owner, event->sigev_coid)->client;
    priority = priority < 0 ? inherited_priority : min(max(priority, 1), MAX_PRIORITY);
    return -pulse_send(client->channel, client->scoid, priority, event->sigev_code,
                       event->sigev_value.sival_long);
}

int event_deliver(pid_t server, const struct client *client, pid_t tid, struct sigevent event,
                  bool only_verifies)
{
    int result = client->connection_count > 0 ? resolve(client->pid, server, &event) : -ESRCH;
    return result < 0      ? result
           : only_verifies ? check(client->pid, &event)
                           : fire(client->pid, tid, DEFAULT_PRIORITY, &event);
}

static struct timer *find_timer(pid_t owner, int64_t id)
{
    EACH(struct timer, timer, &timers)
        if (timer->owner == owner && timer->id == id)
            return timer;
    return NULL;
}

int timer_add(pid_t owner, pid_t tid, int priority, clockid_t clock, struct sigevent event)
{
    int result = resolve(owner, owner, &event);
    /* QNX does not look at a pulse's connection until the timer expires. */
    if (result == 0 && SIGEV_GET_TYPE(&event) != SIGEV_PULSE)
        result = check(owner, &event);
    if (result < 0 || (clock != CLOCK_REALTIME && clock != CLOCK_MONOTONIC))
        return result < 0 ? result : -EINVAL;
    if (timer_count == MAX_TIMERS)
        return -EAGAIN;
    struct timer *timer = allocate(sizeof *timer);
    *timer = (struct timer){.owner = owner, .tid = tid, .priority = priority, .clock = clock, .event = event};
    while (find_timer(owner, timer->id))
        timer->id++;
    list_append(&timers, &timer->link);
    timer_count++;
    return timer->id;
}

static void expire(struct alarm *alarm)
{
    struct timer *timer = HOLDER(alarm, struct timer, alarm);
    uint64_t time = now(), next = alarm->at + timer->period;
    fire(timer->owner, timer->tid, timer->priority, &timer->event);
    if (timer->period)
        alarm_set(alarm, next < time && (time - next) / timer->period > MAX_MISSED_EXPIRIES ? time : next,
                  expire);
}

int timer_set(pid_t owner, int64_t id, int flags, const struct _itimer *time, struct _itimer *left)
{
    struct timer *timer = find_timer(owner, id);
    if (!timer)
        return -EINVAL;
    int64_t to_go = (int64_t)(timer->alarm.at - now());
    *left = (struct _itimer){timer->alarm.link.next ? (uint64_t)max(to_go, 1) : 0, timer->period};
    if (!time)
        return 0;
    alarm_cancel(&timer->alarm);
    timer->period = time->interval_nsec ? min(max(time->interval_nsec, SHORTEST_PERIOD), UINT64_MAX / 4) : 0;
    if (time->nsec)
        alarm_set(&timer->alarm, deadline_of(timer->clock, flags & TIMER_ABSTIME, time->nsec), expire);
    return 0;
}

int timer_remove(pid_t owner, int64_t id)
{
    struct timer *timer = find_timer(owner, id);
    if (!timer)
        return -EINVAL;
    alarm_cancel(&timer->alarm);
    list_remove(&timer->link);
    timer_count--;
    free(timer);
    return 0;
}

void events_hand_over(pid_t from, pid_t to)
{
    EACH(struct timer, timer, &timers)
        if (timer->owner == from)
            timer->owner = timer->tid = to;
    EACH(struct registered, registered, &registry) {
        registered->owner = registered->owner == from ? to : registered->owner;
        registered->server = registered->server == from ? to : registered->server;
    }
}

void events_forget(pid_t owner)
{
    EACH(struct timer, timer, &timers)
        if (timer->owner == owner)
            timer_remove(owner, timer->id);
    EACH(struct registered, registered, &registry)
        if (registered->owner == owner)
            event_unregister(owner, registered->handle);
}
