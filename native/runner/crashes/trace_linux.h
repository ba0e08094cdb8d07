/* Follows a process and its descendants with ptrace, so that each crash is seen before it ends a process,
 * whatever core_pattern and ulimit say. */
#ifndef RUNNER_TRACE_LINUX_H
#define RUNNER_TRACE_LINUX_H

#include "../platform/procfs_linux.h"

struct tracee {
    pid_t pid;
    bool ended;
    int wait_status;
    /* The signal that it crashed of, or 0. Something else may yet kill it while its core is written. */
    int crash_signal;
    /* Why it is not traced, or NULL. */
    const char *untraced_because;
    /* If set, the process is parked at its next exec, as by trace_park. */
    const char *parked_at_exec_because;
    /* A signal that the runner has sent again. It is delivered, and reported, with these details. */
    siginfo_t resent;

    /* For the observer. They are freed when the process ends or becomes another program. */
    struct handled_fault *fault;
    struct unwritten *unwritten;

    /* It is the program, or was forked from it and has not become another. */
    bool runs_the_program;
    /* Whose system calls are watched, and for how many more stops. */
    pid_t watched;
    int stops_to_watch;
    struct tracee *next;
};

/* Each is called while `tid`, or every one of `threads`, is stopped. Only `crashed` is required. */
struct trace_observer {
    /* The first thread is about to get a signal that will end the process. */
    void (*crashed)(struct tracee *process, const struct pid_list *threads, const siginfo_t *signal);
    /* The same, but the process has a handler for it. */
    void (*handled)(struct tracee *process, pid_t tid, const siginfo_t *signal);
    /* A thread that the observer has put in `watched` is at a system call. */
    void (*calling)(struct tracee *process, pid_t tid);
    /* The thread has just made `child`, which has a copy of its memory. */
    void (*forked)(struct tracee *process, pid_t tid, struct tracee *child);
    /* The thread ends with this wait status. The process's memory and descriptors are still there. */
    void (*exiting)(struct tracee *process, pid_t tid, int status);
    /* The process is about to be let go, and nothing more will be heard of its threads. */
    void (*leaving)(struct tracee *process);
};

/* The processes die with this one. Where tracing is not allowed, this sets `untraced_because`. */
void trace_begin(struct tracee *program, const struct trace_observer *observer);
/* Deals with a status that waitpid gave for any thread or child, also when `program` is not traced. */
void trace_handle(struct tracee *program, pid_t tid, int status);
/* Whether the process catches or ignores the signal. */
bool trace_is_handled(pid_t tid, int signal);

/* Lets a process go, and leaves it stopped by SIGSTOP for another tracer. */
void trace_park(struct tracee *program, pid_t pid, const char *reason);
/* Traces every thread of a process that has no tracer. NULL if that fails. */
struct tracee *trace_again(struct tracee *program, pid_t pid);

struct snapshot {
    pid_t pid;
    const char *path;
    /* The process is to go on, so a thread whose transfer a pause would cut short is left asleep. */
    bool goes_on;
    /* Says that a thread could not stop in the system call that it is in. May be NULL. */
    bool (*is_held)(pid_t pid, pid_t tid, long call);
    /* Those threads. The caller frees the list. */
    struct pid_list unpaused;
    /* What write_core returned, and else its errno. */
    char *written;
    int error;
};

/* Writes cores of live processes and lets them go on. One that is not traced is attached to meanwhile.
 * All are halted first: a halt can cut a blocked write short, and what follows could release the others. */
void trace_snapshots(struct tracee *program, struct snapshot *snapshots, size_t count);

#endif
