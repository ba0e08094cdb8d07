/* Lets the kernel restart a call to the fault shim that a signal has interrupted. */
#ifndef RUNNER_RESTARTS_LINUX_H
#define RUNNER_RESTARTS_LINUX_H

#include "../base/portable.h"

/* A driver answers a signal with ERESTARTSYS, and the kernel then goes by SA_RESTART. FUSE can only answer
 * EINTR, so this puts the other in its place, in a thread that has stopped for a signal. It does nothing on
 * aarch64, whose kernel has decided before the stop. */
void restart_call_to_shim(pid_t tid);

#endif
