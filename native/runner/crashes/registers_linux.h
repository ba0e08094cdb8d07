/* The registers of a thread that this process has stopped with ptrace. */
#ifndef RUNNER_REGISTERS_LINUX_H
#define RUNNER_REGISTERS_LINUX_H

#include "../base/portable.h"

#include <sys/user.h>

struct registers {
    struct user_regs_struct all;
    uint64_t pc, sp;
    /* The system call that it is entering, and that call's first argument. */
    uint64_t call, argument;
};

/* One register set, by the type of its note in a core. Returns its size, or 0. */
size_t registers_read_set(pid_t tid, uint32_t type, void *set, size_t size);
bool registers_read(pid_t tid, struct registers *registers);
bool registers_write(pid_t tid, struct registers *registers);

#endif
