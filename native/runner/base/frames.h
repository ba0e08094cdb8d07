/* The runner's protocol. A frame is the line "NAME NUMBER LENGTH", then LENGTH bytes.
 * The bytes are raw data, or fields: "key=value", each ended by a NUL.
 * Signals and errors travel as names and text, since their numbers differ between systems. */
#ifndef RUNNER_FRAMES_H
#define RUNNER_FRAMES_H

#include "portable.h"

#define PROTOCOL_VERSION 1
/* Begins the stderr of a command whose program could not be executed. The host tests for it. */
#define EXEC_FAILED "cannot start"
#define MAX_FRAME_BYTES (8 * 1024 * 1024)
#define CHUNK_BYTES 65536

/* A queue of bytes; all zero is empty. */
struct buffer {
    char *memory;
    size_t start, end, capacity;
};

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_deinit(struct buffer *buffer);
size_t buffer_size(const struct buffer *buffer);
char *buffer_data(const struct buffer *buffer);
/* One read. False at the end of input or on an error. */
bool buffer_fill(struct buffer *buffer, int fd);
/* Writes what `fd` takes now. False on an error. */
bool buffer_flush(struct buffer *buffer, int fd);

/* `data` points into the buffer that the frame came from, and is valid until that grows. */
struct frame {
    char name[16];
    long long number;
    char *data;
    size_t size;
};

/* False until a whole frame has arrived. Input that is not a frame ends the program. */
bool frame_take(struct buffer *buffer, struct frame *frame);
/* Reads until a frame has arrived. False at the end of input. */
bool frame_read(struct buffer *buffer, int fd, struct frame *frame);
bool frame_is(const struct frame *frame, const char *name);
void frame_append(struct buffer *buffer, const char *name, long long number, const void *data, size_t size);
bool frame_write(int fd, const char *name, long long number, const void *data, size_t size);
/* Marks where the protocol begins on stdout, after whatever a login script printed. */
void greet(void);

void field_add(struct buffer *fields, const char *key, const char *format, ...) PRINTF_LIKE(3);
/* The first value of `key` after the value `previous`, or from the start if that is NULL. */
char *field_next(const struct frame *frame, const char *key, const char *previous);
char *field_text(const struct frame *frame, const char *key);
long long field_number(const struct frame *frame, const char *key, long long fallback);
/* Every value of `key`, in an array that ends with NULL and that the caller frees. */
char **field_list(const struct frame *frame, const char *key);

#endif
