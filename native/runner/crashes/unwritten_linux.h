/* Reads what a dying process printed but never wrote, from the buffers of its C and C++ libraries.
 * Line buffering leaves the last part of a line there, and cannot reach a static program at all. */
#ifndef RUNNER_UNWRITTEN_LINUX_H
#define RUNNER_UNWRITTEN_LINUX_H

#include "../base/portable.h"

/* What is known of one process's buffers. It starts as NULL, and free() releases it. */
struct unwritten;

/* As thread `tid` forks. The child has a copy of what its parent has yet to write, which is not its own. */
void unwritten_inherit(struct unwritten **parent, pid_t tid, struct unwritten **child);
/* Adds it to the run's output, once. `may_repeat` is for a process that may have been ended inside a flush.
 */
void unwritten_rescue(struct unwritten **process, pid_t tid, bool may_repeat);

#endif
