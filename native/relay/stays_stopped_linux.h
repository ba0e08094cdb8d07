/* Keeps a debugger from waking the process that it detaches from.
 *
 * A lent process is stopped for the moment between its debugger and its runner. When two threads had an event
 * at once, gdb and gdbserver send SIGCONT as they detach, and a crash in that moment would leave no core. */
#ifndef RELAY_STAYS_STOPPED_LINUX_H
#define RELAY_STAYS_STOPPED_LINUX_H

/* From now on, also after exec, tkill(…, SIGCONT) succeeds and does nothing. It needs seccomp. */
void forbid_sigcont(void);

#endif
