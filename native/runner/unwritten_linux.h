/* Reads what a dying process printed but never wrote, from the buffers of its C and C++ libraries.
 * Line buffering leaves the last part of a line there, and cannot reach a static program at all. */
#ifndef RUNNER_UNWRITTEN_LINUX_H
#define RUNNER_UNWRITTEN_LINUX_H

#include "portable.h"

/* Adds it to the run's output. `may_repeat` is for a process that may have been ended inside a flush, or that
 * has a copy of its parent's buffer. */
void rescue_output(pid_t tid, bool may_repeat);

#endif
