/* The system call that a thread sleeps in, and how to pause the thread without changing what it returns. */
#ifndef RUNNER_CALLS_LINUX_H
#define RUNNER_CALLS_LINUX_H

#include "registers_linux.h"

struct call {
    pid_t tid;
    long number;
    unsigned long long arguments[6], sp, pc;
};

/* False if the thread is in no call. It need not be stopped. */
bool call_read(pid_t tid, struct call *call);
/* Whether a pause could make the call return with only a part of its data transferred. */
bool call_would_be_cut_short(const struct call *call);
/* Has the stopped thread make its call again if the pause made that fail with EINTR, as epoll_wait does. */
void call_repeat_if_interrupted(const struct call *call);
/* A stopped thread's registers. Of one that sleeps in a call, only `pc` and `sp`; the rest are zero. */
bool call_read_registers(pid_t tid, struct registers *registers);

#endif
