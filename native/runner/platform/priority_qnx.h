/* Keeps the deadline against a program that spins above the supervisor's priority.
 * From the deadline on, a thread raises the supervisor for a tenth of the time. Otherwise, and before, its
 * reading of the output preempts neither the program nor the board's other work. */
#ifndef RUNNER_PRIORITY_QNX_H
#define RUNNER_PRIORITY_QNX_H

#include "../base/portable.h"

/* Both are for the supervisor's own thread. */
void priority_guard_begin(int64_t deadline_ms);
void priority_guard_end(void);

#endif
