#include "stays_stopped_linux.h"

#include "../runner/base/portable.h"

#include <sys/syscall.h>

#include "../runner/base/filters_linux.h"

void forbid_sigcont(void)
{
    struct instruction instructions[] = {
        LOAD(CALL_AT),        UNLESS_EQUAL_SKIP(SYS_tkill, 3),
        LOAD(ARGUMENT_AT(1)), UNLESS_EQUAL_SKIP(SIGCONT, 1),
        ANSWER(SUCCEED),      ANSWER(ALLOW),
    };
    filter_install(instructions, COUNT(instructions));
}
