/* Lets a step finish although a signal comes more often than a round trip takes.
 *
 * gdb answers a signal in a step by running the handler and trying the step again. By then a fast timer has
 * sent the next, and the process would never pass its breakpoint. So the relay repeats the step itself, and
 * sends the signal again afterwards. */
#ifndef RELAY_FAST_SIGNALS_LINUX_H
#define RELAY_FAST_SIGNALS_LINUX_H

#include "../runner/base/frames.h"

/* Takes gdbserver's answer to a step. True if it is a signal that has kept steps from finishing. */
bool fast_signal_is_in(const char *stop);
/* Keeps that signal. `details` is gdbserver's answer to a read of its siginfo. */
bool fast_signal_keep(const char *stop, const char *details, size_t size);
/* Sends every kept signal to its thread again. */
void fast_signals_resend(pid_t pid);

#endif
