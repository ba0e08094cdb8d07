/* doctest takes any tracer for a debugger, and breaks into it at each failed check. */
#ifndef RUNNER_BREAKS_LINUX_H
#define RUNNER_BREAKS_LINUX_H

#include "../base/portable.h"

/* Whether the SIGTRAP that stopped a thread is such a break, which it would not make by itself. */
bool is_break_for_tracer(pid_t tid);

#endif
