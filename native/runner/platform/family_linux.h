/* Signals a run's processes, and no other that takes the pid of one. */
#ifndef RUNNER_FAMILY_LINUX_H
#define RUNNER_FAMILY_LINUX_H

#include "../base/frames.h"

/* Its value is the run's directory. It marks the run's processes for when no runner is their ancestor. */
#define RUN_VARIABLE "QNX_WORKBENCH_RUN"

/* Signals this process's descendants. Returns how many there were. */
size_t family_signal(int signal);
/* Kills the processes that have the run's mark. Adds `killed`, and `left` for each that would not die. */
void family_kill_marked(const char *directory, struct buffer *fields);

#endif
