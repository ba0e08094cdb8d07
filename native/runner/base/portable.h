/* Feature macros and small POSIX helpers. Every file of the runner includes this first. */
#ifndef RUNNER_PORTABLE_H
#define RUNNER_PORTABLE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _QNX_SOURCE
#define _QNX_SOURCE
#endif

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

#define PRINTF_LIKE(at) __attribute__((format(printf, at, at + 1)))
#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Says why on stderr and exits with status 2. */
_Noreturn void die(const char *format, ...) PRINTF_LIKE(1);
void *resize(void *memory, size_t size);
/* The caller frees the text. */
char *format_text(const char *format, ...) PRINTF_LIKE(1);

int64_t now_ms(void);
void sleep_us(long microseconds);

/* QNX has no SA_RESTART, so these retry on EINTR. */
ssize_t read_some(int fd, void *data, size_t size);
bool write_all(int fd, const void *data, size_t size);

/* Both ends close on exec. */
bool open_pipe(int ends[2]);
void set_nonblocking(int fd);
void close_descriptor(int *fd);
/* Points the three standard streams at /dev/null. */
void leave_standard_streams(void);

/* Puts `text` in front of what a variable lists already, with a colon between. */
void put_first_in_variable(const char *name, const char *text);

/* Creates the directories that lead to `path`, but not `path` itself. */
bool make_parents(const char *path, mode_t mode);
const char *base_name(const char *path);

#endif
