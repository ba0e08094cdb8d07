#include "bytes.h"

#include <fcntl.h>
#include <stdarg.h>

#include "system.h"

char *bytes_reserve(struct bytes *bytes, size_t more)
{
    size_t needed = bytes->length + more + 1;
    if (needed > bytes->capacity) {
        bytes->capacity = needed + needed / 2;
        bytes->data = shim_resize(bytes->data, bytes->capacity);
    }
    return bytes->data + bytes->length;
}

void bytes_add(struct bytes *bytes, const void *data, size_t length)
{
    char *end = bytes_reserve(bytes, length);
    if (length)
        memcpy(end, data, length);
    end[length] = '\0';
    bytes->length += length;
}

void bytes_text(struct bytes *bytes, const char *text)
{
    bytes_add(bytes, text, strlen(text));
}

void bytes_format(struct bytes *bytes, const char *format, ...)
{
    for (size_t room = 256;;) {
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(bytes_reserve(bytes, room), room + 1, format, arguments);
        va_end(arguments);
        if (length < 0)
            return;
        if ((size_t)length <= room) {
            bytes->length += (size_t)length;
            return;
        }
        room = (size_t)length;
    }
}

void bytes_free(struct bytes *bytes)
{
    free(bytes->data);
    *bytes = (struct bytes){0};
}

bool bytes_read(struct bytes *bytes, int fd, size_t limit)
{
    enum { CHUNK = 65536 };
    for (;;) {
        ssize_t got = read(fd, bytes_reserve(bytes, CHUNK), CHUNK);
        if (got < 0 && errno == EINTR)
            continue;
        bytes->length += got > 0 ? (size_t)got : 0;
        bytes->data[bytes->length] = '\0';
        if (got <= 0)
            return got == 0;
        if (bytes->length > limit) {
            errno = EFBIG;
            return false;
        }
    }
}

bool bytes_read_file(struct bytes *bytes, const char *path, size_t limit)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool whole = bytes_read(bytes, fd, limit);
    int error = errno;
    close(fd);
    errno = error;
    return whole;
}
