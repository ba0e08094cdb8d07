/* On QNX nothing of the runner's stands in a debugger's way. A `debugged` program waits in the preloaded
 * library, before its own constructors, until the runner closes a pipe. That needs POSIX alone. */
#ifndef RUNNER_LOANS_QNX_H
#define RUNNER_LOANS_QNX_H

#include "loans.h"

void loans_init(struct spool *spool, bool at_start);
/* In the runner, once the child exists. */
void loans_watch(pid_t program);
/* In the child. */
void loans_before_exec(void);

#endif
