/* A run of bytes that grows. It starts zeroed, and a NUL always follows what was added. */
#ifndef SHIM_BYTES_H
#define SHIM_BYTES_H

#include "shim.h"

struct bytes {
    char *data;
    size_t length, capacity;
};

/* Room for `more` bytes after the end, which does not move. */
char *bytes_reserve(struct bytes *, size_t more);
void bytes_add(struct bytes *, const void *data, size_t length);
void bytes_text(struct bytes *, const char *text);
void bytes_format(struct bytes *, const char *format, ...) PRINTF_LIKE(2);
void bytes_free(struct bytes *);

/* Adds all that `fd` or `path` holds. False and errno on failure, which is EFBIG past `limit`. */
bool bytes_read(struct bytes *, int fd, size_t limit);
bool bytes_read_file(struct bytes *, const char *path, size_t limit);

#endif
