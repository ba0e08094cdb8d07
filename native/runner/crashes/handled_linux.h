/* A fault that went to the process's own handler. Some programs fault on purpose, and often, so no core is
 * written then: the registers and the stack are remembered, for a core to be made if the process ends badly.
 */
#ifndef RUNNER_HANDLED_LINUX_H
#define RUNNER_HANDLED_LINUX_H

#include "registers_linux.h"

#define REMEMBERED_STACK_BYTES 65536

struct handled_fault {
    pid_t tid;
    siginfo_t signal;
    int count;
    /* Its thread has been watched at each system call since, and the signal has stayed blocked. */
    bool stayed_blocked;
    struct registers registers;
    size_t stack_size;
    char stack[REMEMBERED_STACK_BYTES];
};

/* Notes the signal in `*fault` if it is a fault, unless it struck inside the handler of an earlier one. True
 * if it was noted. */
bool handled_remember(struct handled_fault **fault, pid_t pid, pid_t tid, const siginfo_t *signal);
/* Whether the signal is blocked in its thread, as it is while the handler runs. */
bool handled_is_blocked(const struct handled_fault *fault);
/* Whether its thread, which must be stopped, is still inside the handler. */
bool handled_is_unfinished(const struct handled_fault *fault);
/* Whether `signal`, which ends the process, is the same fault again, as when its handler raises it anew. */
bool handled_is_repeated(const struct handled_fault *fault, pid_t pid, pid_t tid, const siginfo_t *signal);
/* As write_core, of the thread as it was at the fault. Unless its handler is unfinished, it must be exiting.
 */
char *handled_write_core(struct handled_fault *fault, const char *path, pid_t pid);

#endif
