/* Linux gives a process one tracer. So the runner lets go for a debugger, and traces again after it. The
 * process is stopped for both changes, so that no crash falls between the two. */
#ifndef RUNNER_LOANS_LINUX_H
#define RUNNER_LOANS_LINUX_H

#include "../crashes/trace_linux.h"
#include "loans.h"

/* With `at_start`, the program is lent before its first instruction. */
void loans_init(struct tracee *program, struct spool *spool, bool at_start);

#endif
