/* What is kept when a traced process crashes or ends badly: its core, and what it had not yet written. */
#ifndef RUNNER_CRASHES_LINUX_H
#define RUNNER_CRASHES_LINUX_H

#include "../runs/spool.h"
#include "trace_linux.h"

/* Begins to trace `program`. `on_exit` is called as its main thread exits, with the descriptors still open.
 */
void crashes_watch(struct tracee *program, const char *directory, struct spool *spool, void (*on_exit)(void));
/* The runner is about to kill the processes, so a descendant's SIGKILL is not its parent's doing. */
void crashes_expect_kills(void);
/* Adds the fields that describe the program's own core. */
void crashes_report_core(const struct tracee *program, bool expected, struct buffer *fields);

#endif
