#include "readiness.h"

#include <fcntl.h>
#include <poll.h>

#include "../base/system.h"
#include "backend.h"
#include "driver.h"

struct watch {
    struct handle *handle;
    short events;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct watch *watches;
static size_t count;
static int wake[2] = {-1, -1};

short events_of(enum direction direction)
{
    return direction == INPUT ? POLLIN | POLLRDNORM : POLLOUT | POLLWRNORM;
}

/* Returns the events that are kept from the client, and lowers `soonest_ms` to when one no longer is. */
static short events_held_back(const struct handle *handle, int *soonest_ms)
{
    short held = 0;
    for (enum direction direction = INPUT; direction < DIRECTIONS; direction++) {
        uint64_t until_us = handle->unready_until_us[direction], now_us = clock_us();
        int left_ms = (int)handle_silence_ms(handle, direction);
        if (!left_ms && until_us > now_us)
            left_ms = (int)((until_us - now_us + 999) / 1000);
        held |= left_ms ? events_of(direction) : 0;
        if (left_ms && (*soonest_ms < 0 || left_ms < *soonest_ms))
            *soonest_ms = left_ms;
    }
    return held;
}

short readiness_now(const struct handle *handle, short events)
{
    short transfers = events & (events_of(INPUT) | events_of(OUTPUT));
    short allowed = (short)~events_held_back(handle, &(int){-1});
    struct pollfd entry = {.fd = handle->fd, .events = events & allowed};
    if (handle_is_hung_up(handle))
        return transfers | POLLHUP | POLLERR;
    if (handle->fd < 0)
        return transfers & allowed;
    short recorded = handle->recorded_input >= 0 ? entry.events & events_of(INPUT) : 0;
    short ready = poll(&entry, 1, 0) > 0 ? entry.revents : 0;
    /* The driver's own end comes after the data that is held back. */
    return recorded | (allowed == ~0 ? ready : ready & (short)~(POLLHUP | POLLERR));
}

static void *watch_drivers(void *unused)
{
    for (struct pollfd *entries = NULL;;) {
        char drained[64];
        int timeout_ms = -1;
        pthread_mutex_lock(&lock);
        /* First, so that a silence which ends during this round still makes for another. */
        for (size_t i = 0; i < count; i++)
            events_held_back(watches[i].handle, &timeout_ms);
        /* Asking again under the lock means that a handle forgotten meanwhile is never touched. */
        for (size_t i = count; i-- > 0;) {
            short ready = readiness_now(watches[i].handle, watches[i].events);
            if (ready) {
                backend_became_ready(watches[i].handle, ready);
                watches[i] = watches[--count];
            }
        }
        size_t polled = count;
        entries = shim_resize(entries, (polled + 1) * sizeof *entries);
        for (size_t i = 0; i < polled; i++) {
            short allowed = (short)~events_held_back(watches[i].handle, &timeout_ms);
            entries[i] = (struct pollfd){.fd = watches[i].handle->fd, .events = watches[i].events & allowed};
            if (allowed != ~0 && !(entries[i].events & (events_of(INPUT) | events_of(OUTPUT))))
                entries[i].fd = -1;
        }
        pthread_mutex_unlock(&lock);
        entries[polled] = (struct pollfd){.fd = wake[0], .events = POLLIN};
        poll(entries, polled + 1, timeout_ms);
        while (read(wake[0], drained, sizeof drained) > 0)
            continue;
    }
    return unused;
}

static void wake_watcher(void)
{
    if (wake[0] < 0) {
        if (pipe(wake) < 0)
            shim_die(STATUS_BAD_INPUT, "cannot make a pipe: %s.", strerror(errno));
        for (int end = 0; end < 2; end++) {
            fcntl(wake[end], F_SETFL, O_NONBLOCK);
            fcntl(wake[end], F_SETFD, FD_CLOEXEC);
        }
        thread_start(watch_drivers, NULL);
    }
    write_whole(wake[1], "", 1);
}

static size_t index_of(const struct handle *handle)
{
    size_t i = 0;
    while (i < count && watches[i].handle != handle)
        i++;
    return i;
}

void readiness_watch(struct handle *handle, short events)
{
    pthread_mutex_lock(&lock);
    size_t i = index_of(handle);
    if (i == count) {
        watches = shim_resize(watches, ++count * sizeof *watches);
        watches[i] = (struct watch){handle, 0};
    }
    watches[i].events |= events;
    wake_watcher();
    pthread_mutex_unlock(&lock);
}

void readiness_forget(struct handle *handle)
{
    pthread_mutex_lock(&lock);
    size_t i = index_of(handle);
    if (i < count) {
        watches[i] = watches[--count];
        wake_watcher();
    }
    pthread_mutex_unlock(&lock);
}

void readiness_review(void)
{
    pthread_mutex_lock(&lock);
    if (count)
        wake_watcher();
    pthread_mutex_unlock(&lock);
}
