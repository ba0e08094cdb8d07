#include "polls.h"

#include <poll.h>

#include "../base/system.h"
#include "actions.h"
#include "backend.h"
#include "engine.h"
#include "readiness.h"
#include "sources.h"

/* A question this long after the first means that the program has woken, and is not its first call's. */
#define WAKING_US 20000
/* Only the first questions are looked at for a time limit, since a client may ask without pause. */
#define MAX_LOOKS 4

struct wait {
    struct request request;
    struct handling handling;
    struct rule acting;
    struct recorded_wait replayed;
    struct wait *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct wait *waits;

static struct wait **find(const struct handle *handle, enum direction direction)
{
    struct wait **link = &waits;
    while (*link && ((*link)->request.handle != handle || (*link)->request.direction != direction))
        link = &(*link)->next;
    return link;
}

static struct wait *begin(const struct request *request)
{
    struct wait *wait = shim_zeroed(sizeof *wait);
    struct handle *handle = request->handle;
    uint64_t now_us = wait->handling.arrived_us = clock_us();
    wait->request = *request;
    engine_count(request, &wait->handling, &wait->acting, &(uint64_t){0});
    if (wait->handling.rule && wait->acting.action == DO_DELAY) {
        handle->silent_since_us[request->direction] = now_us;
        handle->silent_until_us[request->direction] = now_us + (uint64_t)wait->acting.amount * 1000;
    } else if (wait->handling.rule) {
        actions_change_device(&wait->acting);
    }
    if (sources_replay())
        wait->replayed = replay_wait(sources_replay(), request);
    /* The questions are counted, so that a replay has the same timeouts however fast it is. The time is
     * only a bound, for a client that asks less often. */
    if (wait->replayed.refusals)
        handle->unready_until_us[request->direction] = now_us + wait->replayed.took_us * 3 / 2 + 50000;
    return wait;
}

static void end(struct wait *wait, short ready)
{
    wait->request.result = (uint16_t)ready;
    wait->request.handle->unready_until_us[wait->request.direction] = 0;
    recorder_request(&wait->request, &wait->handling);
    free(wait);
}

static void count_refusal(struct wait *wait, const struct request *request)
{
    struct handling *handling = &wait->handling;
    uint64_t waited_us = clock_us() - handling->arrived_us;
    int64_t limit_ms = handling->refusals < MAX_LOOKS ? backend_poll_timeout_ms(request) : 0;
    if (limit_ms > 0 && !handling->timeout_ms)
        handling->timeout_ms = (uint64_t)limit_ms;
    bool may_be_first_call = handling->refusals++ <= (limit_ms == NO_TIME_LIMIT);
    if (!may_be_first_call && !handling->woke_us && waited_us > WAKING_US)
        handling->woke_us = waited_us;
    if (wait->handling.refusals == wait->replayed.refusals && wait->replayed.events)
        wait->request.handle->unready_until_us[wait->request.direction] = 0;
}

static struct wait *take(const struct request *request)
{
    pthread_mutex_lock(&lock);
    struct wait **link = find(request->handle, request->direction), *wait = *link;
    if (wait)
        *link = wait->next;
    pthread_mutex_unlock(&lock);
    return wait;
}

short polls_ask(struct request *request)
{
    if (engine_has_reached_limit()) {
        sources_tell_of_limit();
        return readiness_now(request->handle, request->events);
    }
    struct wait *wait = take(request);
    wait = wait ? wait : begin(request);
    short ready = readiness_now(request->handle, request->events);
    if (wait->handling.rule && wait->acting.action == DO_ERRNO)
        ready = POLLERR;
    if (wait->handling.refusals >= wait->replayed.refusals)
        ready |= wait->replayed.events & (POLLERR | POLLHUP);
    if (ready & (events_of(request->direction) | POLLERR | POLLHUP | POLLNVAL)) {
        end(wait, ready);
        return ready;
    }
    count_refusal(wait, request);
    pthread_mutex_lock(&lock);
    wait->next = waits;
    waits = wait;
    pthread_mutex_unlock(&lock);
    return ready;
}

void polls_end(struct handle *handle)
{
    pthread_mutex_lock(&lock);
    for (struct wait **link = &waits, *wait; (wait = *link);) {
        if (handle && wait->request.handle != handle) {
            link = &wait->next;
            continue;
        }
        *link = wait->next;
        end(wait, 0);
    }
    pthread_mutex_unlock(&lock);
}
