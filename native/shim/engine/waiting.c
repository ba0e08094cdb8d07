#include "waiting.h"

#include <signal.h>

#include "../base/system.h"
#include "backend.h"

#define NUDGE_MS 20
#define MAX_HOLD_MS 60000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static struct request *in_flight;
static size_t count;
static uint64_t releases, holds_begun, holds_ended;
static bool stopping;

static void do_nothing(int signal)
{
    (void)signal;
}

/* A signal sent just before a thread enters the driver is lost, so it is sent until the thread is back. */
static void *nudge_interrupted(void *unused)
{
    pthread_mutex_lock(&lock);
    for (;;) {
        bool any = false;
        for (struct request *request = in_flight; request; request = request->next) {
            if (request->interrupted)
                pthread_kill(request->thread, SIGUSR1);
            any |= request->interrupted;
        }
        struct timespec deadline = deadline_in(NUDGE_MS);
        if (any)
            pthread_cond_timedwait(&changed, &lock, &deadline);
        else
            pthread_cond_wait(&changed, &lock);
    }
    return unused;
}

void waiting_start(void)
{
    struct sigaction action = {.sa_handler = do_nothing};
    sigemptyset(&action.sa_mask);
    sigaction(SIGUSR1, &action, NULL);
    condition_init(&changed);
    thread_start(nudge_interrupted, NULL);
}

bool waiting_enter(struct request *request)
{
    pthread_mutex_lock(&lock);
    bool has_room = count < MAX_WAITING;
    if (has_room) {
        request->thread = pthread_self();
        request->next = in_flight;
        in_flight = request;
        count++;
    }
    pthread_mutex_unlock(&lock);
    if (has_room && backend_was_interrupted(request))
        waiting_interrupt(request->id);
    return has_room;
}

void waiting_leave(struct request *request)
{
    pthread_mutex_lock(&lock);
    struct request **link = &in_flight;
    while (*link != request)
        link = &(*link)->next;
    *link = request->next;
    if (--count == 0 && stopping)
        pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

bool waiting_delay(struct request *request, uint32_t milliseconds)
{
    struct timespec deadline = deadline_in(milliseconds);
    pthread_mutex_lock(&lock);
    for (uint64_t before = releases; !request->interrupted && !stopping && releases == before;)
        if (pthread_cond_timedwait(&changed, &lock, &deadline) == ETIMEDOUT)
            break;
    bool lasted = !request->interrupted;
    pthread_mutex_unlock(&lock);
    return lasted;
}

void waiting_end_delays(void)
{
    pthread_mutex_lock(&lock);
    releases++;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

bool waiting_interrupt(uint64_t id)
{
    pthread_mutex_lock(&lock);
    struct request *request = in_flight;
    while (request && request->id != id)
        request = request->next;
    if (request) {
        request->interrupted = true;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
    return request != NULL;
}

void waiting_interrupt_others(void)
{
    pthread_mutex_lock(&lock);
    for (struct request *request = in_flight; request; request = request->next)
        if (request->op != OP_OPEN && request->handle && !pthread_equal(request->thread, pthread_self()))
            request->interrupted = true;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

uint64_t waiting_begin_hold(void)
{
    pthread_mutex_lock(&lock);
    uint64_t ticket = ++holds_begun;
    pthread_mutex_unlock(&lock);
    return ticket;
}

void waiting_hold(uint64_t ticket)
{
    struct timespec deadline = deadline_in(MAX_HOLD_MS);
    pthread_mutex_lock(&lock);
    while (holds_ended < ticket && !stopping)
        if (pthread_cond_timedwait(&changed, &lock, &deadline) == ETIMEDOUT)
            break;
    pthread_mutex_unlock(&lock);
}

void waiting_proceed(void)
{
    pthread_mutex_lock(&lock);
    holds_ended += holds_ended < holds_begun;
    pthread_cond_broadcast(&changed);
    pthread_mutex_unlock(&lock);
}

static void await_none(uint32_t milliseconds)
{
    struct timespec deadline = deadline_in(milliseconds);
    pthread_cond_broadcast(&changed);
    while (count > 0 && pthread_cond_timedwait(&changed, &lock, &deadline) != ETIMEDOUT)
        continue;
}

void waiting_stop(void)
{
    pthread_mutex_lock(&lock);
    stopping = true;
    await_none(200);
    for (struct request *request = in_flight; request; request = request->next)
        request->interrupted = true;
    await_none(800);
    for (struct request *request = in_flight; request; request = request->next)
        backend_abandon(request);
    pthread_mutex_unlock(&lock);
}
