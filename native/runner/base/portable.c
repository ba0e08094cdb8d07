#include "portable.h"

#include <stdarg.h>
#include <time.h>

void die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(2);
}

void *resize(void *memory, size_t size)
{
    void *resized = realloc(memory, size ? size : 1);
    if (!resized)
        die("the runner is out of memory");
    return resized;
}

char *format_text(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    va_end(arguments);
    char *text = resize(NULL, size);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void sleep_us(long microseconds)
{
    struct timespec left = {.tv_sec = microseconds / 1000000, .tv_nsec = microseconds % 1000000 * 1000};
    while (nanosleep(&left, &left) == -1 && errno == EINTR)
        continue;
}

ssize_t read_some(int fd, void *data, size_t size)
{
    ssize_t count;
    do
        count = read(fd, data, size);
    while (count == -1 && errno == EINTR);
    return count;
}

bool write_all(int fd, const void *data, size_t size)
{
    const char *next = data;
    while (size > 0) {
        ssize_t count = write(fd, next, size);
        if (count == -1 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        next += count;
        size -= (size_t)count;
    }
    return true;
}

bool open_pipe(int ends[2])
{
    if (pipe(ends) == -1)
        return false;
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

void set_nonblocking(int fd)
{
    fcntl(fd, F_SETFL, fcntl(fd, F_GETFL) | O_NONBLOCK);
}

void close_descriptor(int *fd)
{
    if (*fd != -1)
        close(*fd);
    *fd = -1;
}

void leave_standard_streams(void)
{
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= 2; fd++)
        dup2(null, fd);
    if (null > 2)
        close(null);
}

void put_first_in_variable(const char *name, const char *text)
{
    const char *rest = getenv(name);
    bool more = rest && *rest;
    putenv(format_text("%s=%s%s%s", name, text, more ? ":" : "", more ? rest : ""));
}

bool make_parents(const char *path, mode_t mode)
{
    char *parent = format_text("%s", path);
    char *slash = strrchr(parent, '/');
    bool made = true;
    if (slash && slash != parent) {
        *slash = '\0';
        if (access(parent, F_OK) == -1)
            made = make_parents(parent, mode) && (mkdir(parent, mode) == 0 || errno == EEXIST);
    }
    int reason = errno;
    free(parent);
    errno = reason;
    return made;
}

const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
