#include "system.h"

#include <stdarg.h>

void shim_die(int status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("shim: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    _exit(status);
}

void *shim_resize(void *memory, size_t size)
{
    memory = realloc(memory, size ? size : 1);
    if (!memory)
        shim_die(STATUS_BAD_INPUT, "no memory for %zu bytes.", size);
    return memory;
}

void *shim_zeroed(size_t size)
{
    return memset(shim_resize(NULL, size), 0, size);
}

uint64_t clock_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000;
}

struct timespec deadline_in(uint64_t milliseconds)
{
    uint64_t at = clock_us() + milliseconds * 1000;
    return (struct timespec){.tv_sec = (time_t)(at / 1000000), .tv_nsec = (long)(at % 1000000) * 1000};
}

void pause_for(uint64_t milliseconds)
{
    struct timespec deadline = deadline_in(milliseconds);
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        continue;
}

void condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void thread_start(void *(*body)(void *), void *argument)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 256 * 1024);
    int error = pthread_create(&thread, &attributes, body, argument);
    if (error)
        shim_die(STATUS_BAD_INPUT, "cannot start a thread: %s.", strerror(error));
    pthread_attr_destroy(&attributes);
}

bool write_whole(int fd, const void *data, size_t length)
{
    for (const char *rest = data; length > 0;) {
        ssize_t written = write(fd, rest, length);
        if (written < 0 && errno != EINTR)
            return false;
        if (written > 0) {
            rest += written;
            length -= (size_t)written;
        }
    }
    return true;
}
