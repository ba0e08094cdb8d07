/* The kernel takes two answers from the file's length, and never asks the shim. FIONREAD is its low 32 bits,
 * and two writes may wait at once only if they end within it. So a device's length is a large multiple of
 * 2^32, plus the bytes that wait in the driver. Only stat shows another, the one in its own reply. */
#include "backend_linux.h"

#include <sys/epoll.h>
#include <sys/ioctl.h>

#include "../base/system.h"
#include "../engine/driver.h"

#define STEP (UINT64_C(1) << 32)
/* Nothing tells of data that another process takes, or of the end of a silence. */
#define REVIEW_MS 50

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct handle **handles;
static size_t count;
static uint64_t told;
static int arrivals = -1;

static size_t bytes_waiting(const struct handle *handle)
{
    int waiting = 0;
    long recorded = handle->recorded_input;
    if (handle_is_hung_up(handle) || handle_silence_ms(handle, INPUT))
        return 0;
    if (recorded >= 0)
        return (size_t)recorded;
    return mounted.is_device && handle->fd >= 0 && ioctl(handle->fd, FIONREAD, &waiting) == 0
               ? (size_t)waiting
               : 0;
}

size_t length_update(bool anew)
{
    pthread_mutex_lock(&lock);
    /* There is one length for all opens. A terminal and a FIFO have one queue too. */
    size_t waiting = count ? bytes_waiting(handles[count - 1]) : 0;
    if (count && (anew || waiting != told % STEP))
        fuse_tell_length(told = (told / STEP + (anew || waiting < told % STEP)) * STEP + waiting);
    pthread_mutex_unlock(&lock);
    return waiting;
}

uint64_t length_to_reply(void)
{
    pthread_mutex_lock(&lock);
    uint64_t length = told;
    pthread_mutex_unlock(&lock);
    return length;
}

static void *follow_arrivals(void *unused)
{
    for (struct epoll_event event;; length_update(false))
        epoll_wait(arrivals, &event, 1, REVIEW_MS);
    return unused;
}

void length_watch(struct handle *handle)
{
    pthread_mutex_lock(&lock);
    if (arrivals < 0) {
        arrivals = epoll_create1(EPOLL_CLOEXEC);
        thread_start(follow_arrivals, NULL);
    }
    if (mounted.is_device)
        epoll_ctl(arrivals, EPOLL_CTL_ADD, handle->fd, &(struct epoll_event){.events = EPOLLIN | EPOLLET});
    handles = shim_resize(handles, (count + 1) * sizeof *handles);
    handles[count++] = handle;
    pthread_mutex_unlock(&lock);
    length_update(true);
}

void length_forget(const struct handle *handle)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < count; i++)
        if (handles[i] == handle)
            memmove(&handles[i], &handles[i + 1], (--count - i) * sizeof *handles);
    pthread_mutex_unlock(&lock);
}
