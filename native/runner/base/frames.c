#include "frames.h"

#include <stdarg.h>

#define MAX_HEADER_BYTES 64

static char *reserve(struct buffer *buffer, size_t size)
{
    if (buffer->start > 0 && buffer->capacity - buffer->end < size) {
        memmove(buffer->memory, buffer_data(buffer), buffer_size(buffer));
        buffer->end -= buffer->start;
        buffer->start = 0;
    }
    if (!buffer->memory || buffer->capacity - buffer->end < size) {
        buffer->capacity = 2 * buffer->end + size;
        buffer->memory = resize(buffer->memory, buffer->capacity);
    }
    return buffer->memory + buffer->end;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    if (size > 0)
        memcpy(reserve(buffer, size), data, size);
    buffer->end += size;
}

void buffer_deinit(struct buffer *buffer)
{
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

size_t buffer_size(const struct buffer *buffer)
{
    return buffer->end - buffer->start;
}

char *buffer_data(const struct buffer *buffer)
{
    return buffer->memory ? buffer->memory + buffer->start : NULL;
}

bool buffer_fill(struct buffer *buffer, int fd)
{
    ssize_t count = read_some(fd, reserve(buffer, CHUNK_BYTES), CHUNK_BYTES);
    if (count > 0)
        buffer->end += (size_t)count;
    return count > 0 || (count == -1 && errno == EAGAIN);
}

bool buffer_flush(struct buffer *buffer, int fd)
{
    while (buffer_size(buffer) > 0) {
        size_t size = buffer_size(buffer);
        ssize_t count = write(fd, buffer_data(buffer), size < CHUNK_BYTES ? size : CHUNK_BYTES);
        if (count == -1)
            return errno == EAGAIN || errno == EINTR;
        buffer->start += (size_t)count;
    }
    buffer->start = buffer->end = 0;
    return true;
}

bool frame_take(struct buffer *buffer, struct frame *frame)
{
    size_t held = buffer_size(buffer);
    if (held == 0)
        return false;
    char *first = buffer_data(buffer);
    char *newline = memchr(first, '\n', held < MAX_HEADER_BYTES ? held : MAX_HEADER_BYTES);
    if (!newline && held < MAX_HEADER_BYTES)
        return false;
    char header[MAX_HEADER_BYTES + 1] = {0};
    size_t header_size = newline ? (size_t)(newline - first) + 1 : 0;
    memcpy(header, first, header_size);
    long long size;
    if (sscanf(header, "%15s %18lld %18lld", frame->name, &frame->number, &size) != 3 || size < 0 ||
        size > MAX_FRAME_BYTES)
        die("the runner was sent something that is not its protocol");
    if (held - header_size < (size_t)size)
        return false;
    frame->data = first + header_size;
    frame->size = (size_t)size;
    buffer->start += header_size + frame->size;
    return true;
}

bool frame_read(struct buffer *buffer, int fd, struct frame *frame)
{
    while (!frame_take(buffer, frame))
        if (!buffer_fill(buffer, fd))
            return false;
    return true;
}

bool frame_is(const struct frame *frame, const char *name)
{
    return strcmp(frame->name, name) == 0;
}

void frame_append(struct buffer *buffer, const char *name, long long number, const void *data, size_t size)
{
    char header[MAX_HEADER_BYTES];
    buffer_append(buffer, header,
                  (size_t)snprintf(header, sizeof header, "%s %lld %zu\n", name, number, size));
    buffer_append(buffer, data, size);
}

bool frame_write(int fd, const char *name, long long number, const void *data, size_t size)
{
    struct buffer whole = {0};
    frame_append(&whole, name, number, data, size);
    bool written = write_all(fd, buffer_data(&whole), buffer_size(&whole));
    buffer_deinit(&whole);
    return written;
}

void greet(void)
{
    write_all(STDOUT_FILENO, "\n", 1);
    frame_write(STDOUT_FILENO, "hello", PROTOCOL_VERSION, NULL, 0);
}

void field_add(struct buffer *fields, const char *key, const char *format, ...)
{
    char value[PATH_MAX + 256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(value, sizeof value, format, arguments);
    va_end(arguments);
    buffer_append(fields, key, strlen(key));
    buffer_append(fields, "=", 1);
    buffer_append(fields, value, strlen(value) + 1);
}

char *field_next(const struct frame *frame, const char *key, const char *previous)
{
    size_t key_size = strlen(key);
    size_t at = previous ? (size_t)(previous - frame->data) + strlen(previous) + 1 : 0;
    while (at < frame->size) {
        char *field = frame->data + at;
        char *end = memchr(field, '\0', frame->size - at);
        if (!end)
            break;
        if (strncmp(field, key, key_size) == 0 && field[key_size] == '=')
            return field + key_size + 1;
        at += (size_t)(end - field) + 1;
    }
    return NULL;
}

char *field_text(const struct frame *frame, const char *key)
{
    return field_next(frame, key, NULL);
}

long long field_number(const struct frame *frame, const char *key, long long fallback)
{
    const char *text = field_text(frame, key);
    return text ? strtoll(text, NULL, 10) : fallback;
}

char **field_list(const struct frame *frame, const char *key)
{
    struct buffer list = {0};
    char *value = NULL;
    do {
        value = field_next(frame, key, value);
        buffer_append(&list, &value, sizeof value);
    } while (value);
    return (char **)(void *)list.memory;
}
