/* When a traced process has to be let go, because being traced would change what it does. */
#ifndef RUNNER_RELEASE_LINUX_H
#define RUNNER_RELEASE_LINUX_H

#include "../base/portable.h"

/* In the child, before it becomes the program at `path`. If that has LeakSanitizer, which attaches to the
 * process's threads as it exits, this makes the kernel stop the process just before. */
void release_prepare(const char *path);
/* For how many stops at system calls a new descendant is watched. */
int release_stops_to_watch(void);

/* Each of these gives the reason, or NULL to go on tracing. */
const char *release_before_call(pid_t tid);
const char *release_after_exec(pid_t tid);

#endif
