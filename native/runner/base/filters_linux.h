/* Filters of system calls. The values are those of linux/filter.h and linux/seccomp.h, which musl's compilers
 * may lack. */
#ifndef RUNNER_FILTERS_LINUX_H
#define RUNNER_FILTERS_LINUX_H

#include "portable.h"

#include <sys/prctl.h>

struct instruction {
    uint16_t code;
    uint8_t skip_if_equal, skip_otherwise;
    uint32_t value;
};
#define LOAD(offset) {0x20, 0, 0, offset}
#define UNLESS_EQUAL_SKIP(value, count) {0x15, 0, count, value}
#define ANSWER(value) {0x06, 0, 0, value}
#define CALL_AT 0
#define ARGUMENT_AT(index) (16 + 8 * (index))
/* The call is not made, and returns 0. */
#define SUCCEED 0x00050000
#define STOP_FOR_TRACER 0x7ff00000
#define ALLOW 0x7fff0000
#define FILTER_MODE 2

static inline bool filter_install(struct instruction *instructions, unsigned short count)
{
    struct {
        unsigned short count;
        struct instruction *first;
    } filter = {count, instructions};
    return prctl(PR_SET_SECCOMP, FILTER_MODE, &filter) == 0 ||
           (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, FILTER_MODE, &filter) == 0);
}

#endif
