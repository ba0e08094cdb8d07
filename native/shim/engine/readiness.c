#include "readiness.h"

#include <fcntl.h>
#include <poll.h>

#include "../base/system.h"
#include "backend.h"

struct watch {
    struct handle *handle;
    short events;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct watch *watches;
static size_t count;
static int wake[2] = {-1, -1};

short readiness_now(const struct handle *handle, short events)
{
    struct pollfd entry = {.fd = handle->fd, .events = events};
    if (handle->fd < 0)
        return events & (POLLIN | POLLOUT | POLLRDNORM | POLLWRNORM);
    return poll(&entry, 1, 0) > 0 ? entry.revents : 0;
}

static void *watch_drivers(void *unused)
{
    for (struct pollfd *entries = NULL;;) {
        char drained[64];
        pthread_mutex_lock(&lock);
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
        for (size_t i = 0; i < polled; i++)
            entries[i] = (struct pollfd){.fd = watches[i].handle->fd, .events = watches[i].events};
        pthread_mutex_unlock(&lock);
        entries[polled] = (struct pollfd){.fd = wake[0], .events = POLLIN};
        poll(entries, polled + 1, -1);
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
    if (handle->fd < 0)
        return;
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
