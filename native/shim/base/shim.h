/* Included first by every file of the shim. */
#ifndef SHIM_H
#define SHIM_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#ifndef _QNX_SOURCE
#define _QNX_SOURCE
#endif

#include <errno.h>
#include <inttypes.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

#define MIB ((size_t)1 << 20)
#define COUNT_OF(array) (sizeof(array) / sizeof *(array))
#define PRINTF_LIKE(position) __attribute__((format(printf, position, position + 1)))

/* Exit statuses. */
enum { STATUS_BAD_INPUT = 1, STATUS_CANNOT_ATTACH = 2 };

#endif
