/* Names a sleeping thread's wait and its time limit, from its system call. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <string.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

struct call {
    long number;
    unsigned long long argument[6];
};

/* What the first arguments are. */
enum subject { NOTHING, DESCRIPTOR, INPUT, OUTPUT, LOCKED_FILE, POLLED, PATH, CHILD, CHILD_BY_TYPE };
/* The form of the argument that limits the wait. */
enum limit { UNKNOWN, NEVER, MILLISECONDS, MICROSECONDS, DURATION, DATE, ON_A_CLOCK };

static const struct form {
    long number;
    const char *state, *verb;
    enum subject subject;
    enum limit limit;
    int limit_at;
} CALLS[] = {
    {SYS_nanosleep, "NANOSLEEP", "", NOTHING, DURATION, 0},
    {SYS_clock_nanosleep, "NANOSLEEP", "", NOTHING, ON_A_CLOCK, 2},
    {SYS_rt_sigtimedwait, "SIGWAITINFO", "", NOTHING, DURATION, 2},
    {SYS_rt_sigsuspend, "SIGSUSPEND", "", NOTHING, NEVER, 0},
    {SYS_read, "REPLY", "read", INPUT, UNKNOWN, 0},
    {SYS_readv, "REPLY", "read", INPUT, UNKNOWN, 0},
    {SYS_pread64, "REPLY", "read", DESCRIPTOR, UNKNOWN, 0},
    {SYS_write, "REPLY", "write", OUTPUT, UNKNOWN, 0},
    {SYS_writev, "REPLY", "write", OUTPUT, UNKNOWN, 0},
    {SYS_pwrite64, "REPLY", "write", DESCRIPTOR, UNKNOWN, 0},
    {SYS_ioctl, "REPLY", "ioctl", DESCRIPTOR, UNKNOWN, 0},
    {SYS_flock, "REPLY", "lock", LOCKED_FILE, NEVER, 0},
    {SYS_fcntl, "REPLY", "lock", LOCKED_FILE, NEVER, 0},
    {SYS_connect, "REPLY", "connect", DESCRIPTOR, UNKNOWN, 0},
    {SYS_sendto, "REPLY", "send", OUTPUT, UNKNOWN, 0},
    {SYS_sendmsg, "REPLY", "send", OUTPUT, UNKNOWN, 0},
    {SYS_recvfrom, "REPLY", "receive", INPUT, UNKNOWN, 0},
    {SYS_recvmsg, "REPLY", "receive", INPUT, UNKNOWN, 0},
    {SYS_openat, "REPLY", "open", PATH, UNKNOWN, 0},
    {SYS_wait4, "REPLY", "a child process", CHILD, NEVER, 0},
    {SYS_waitid, "REPLY", "a child process", CHILD_BY_TYPE, NEVER, 0},
    {SYS_accept, "RECEIVE", "accept", DESCRIPTOR, UNKNOWN, 0},
    {SYS_accept4, "RECEIVE", "accept", DESCRIPTOR, UNKNOWN, 0},
    {SYS_ppoll, "RECEIVE", "poll", POLLED, DURATION, 2},
    {SYS_pselect6, "RECEIVE", "select", NOTHING, DURATION, 4},
    {SYS_epoll_pwait, "RECEIVE", "epoll", NOTHING, MILLISECONDS, 3},
    {SYS_mq_timedsend, "MQ_SEND", "send", DESCRIPTOR, DATE, 4},
    {SYS_mq_timedreceive, "MQ_RECEIVE", "receive", DESCRIPTOR, DATE, 4},
    {SYS_semtimedop, "SEM", "", NOTHING, DURATION, 3},
#ifdef SYS_poll /* aarch64 has only the newer calls. */
    {SYS_poll, "RECEIVE", "poll", POLLED, MILLISECONDS, 2},
    {SYS_select, "RECEIVE", "select", NOTHING, MICROSECONDS, 4},
    {SYS_epoll_wait, "RECEIVE", "epoll", NOTHING, MILLISECONDS, 3},
    {SYS_pause, "SIGSUSPEND", "", NOTHING, NEVER, 0},
#endif
};

static void describe_limit(pid_t tid, const struct call *call, const struct form *form,
                           struct scan_wait *wait) {
    unsigned long long limit = call->argument[form->limit_at];
    bool absolute = call->argument[1] & TIMER_ABSTIME;
    struct timeval interval;
    switch (form->limit) {
    case UNKNOWN:
        break;
    case NEVER:
        wait->timed = 0;
        break;
    case MILLISECONDS:
        if ((wait->timed = (int)limit >= 0))
            wait->seconds_left = (int)limit / 1e3;
        break;
    case MICROSECONDS:
        if ((wait->timed = limit != 0) && scan_read_at(tid, "mem", limit, &interval, sizeof interval) > 0)
            wait->seconds_left = (double)interval.tv_sec + (double)interval.tv_usec / 1e6;
        break;
    case DURATION:
    case DATE:
        scan_read_limit(tid, limit, form->limit == DATE ? CLOCK_REALTIME : SCAN_DURATION, wait);
        break;
    case ON_A_CLOCK:
        scan_read_limit(tid, limit, absolute ? (clockid_t)call->argument[0] : SCAN_DURATION, wait);
    }
}

static void describe_subject(pid_t pid, pid_t tid, const struct call *call, const struct form *form,
                             struct scan_wait *wait) {
    char name[32], path[256] = "";
    int first = (int)call->argument[0];
    if (form->subject >= DESCRIPTOR && form->subject <= LOCKED_FILE) {
        snprintf(name, sizeof name, "fd/%d", first);
        scan_read_link(tid, name, path, sizeof path);
    }
    if (form->subject == INPUT || form->subject == OUTPUT) {
        scan_describe_transfer(pid, tid, first, form->subject == OUTPUT, wait);
    } else if (form->subject == LOCKED_FILE) {
        scan_describe_file_lock(pid, tid, first, wait);
    } else if (form->subject == POLLED) {
        scan_describe_poll(tid, call->argument[0], (unsigned)call->argument[1], wait);
    } else if (form->subject == PATH) {
        scan_read_at(tid, "mem", call->argument[1], path, sizeof path - 1);
    } else if (form->subject == CHILD || form->subject == CHILD_BY_TYPE) {
        int child = form->subject == CHILD ? first : first == P_PID ? (int)call->argument[1] : 0;
        bool named = child > 0 && scan_shares_our_ids(tid);
        snprintf(wait->awaits, sizeof wait->awaits, "child %d", named ? child : 0);
    }
    snprintf(wait->blocked_on, sizeof wait->blocked_on, "%s%s%s", form->verb, *path ? " " : "", path);
}

static void describe_call(pid_t pid, pid_t tid, const struct call *call, struct scan_wait *wait) {
    wait->state = "REPLY";
    snprintf(wait->blocked_on, sizeof wait->blocked_on, "system call %ld", call->number);
    for (const struct form *form = CALLS; form < CALLS + sizeof CALLS / sizeof *CALLS; form++) {
        if (form->number != call->number)
            continue;
        wait->state = form->state;
        describe_limit(tid, call, form, wait);
        describe_subject(pid, tid, call, form, wait);
    }
    /* A message is a ppoll with a signal mask, or any call on a file. */
    const char *path = strchr(wait->blocked_on, '/');
    bool is_on_a_file = !*wait->awaits && (!strcmp(wait->state, "REPLY") || !strcmp(wait->state, "RECEIVE"));
    if (is_on_a_file || (call->number == SYS_ppoll && call->argument[3]))
        scan_describe_message(pid, tid, path && strncmp(wait->blocked_on, "read", 4) ? path : "", wait);
}

/* A wait that was stopped and continued keeps its arguments but loses its number. */
static long restarted_call(pid_t pid, pid_t tid, const struct call *call) {
    enum { MAX_CLOCK = 16 };
    char place[64];
    scan_read_task(pid, tid, "wchan", place, sizeof place);
#ifdef SYS_poll /* ppoll starts again under its own number. */
    if (strstr(place, "poll"))
        return SYS_poll;
#endif
    if (strstr(place, "futex"))
        return SYS_futex;
    return call->argument[0] < MAX_CLOCK ? SYS_clock_nanosleep : SYS_nanosleep;
}

void scan_describe_wait(pid_t pid, pid_t tid, struct scan_wait *wait) {
    char text[256], again[256];
    struct call call = {0};
    *wait = SCAN_STATE("BLOCKED");
    if (scan_read_task(pid, tid, "syscall", text, sizeof text) <= 0)
        return;
    unsigned long long *argument = call.argument;
    if (sscanf(text, "%ld %llx %llx %llx %llx %llx %llx", &call.number, argument, argument + 1, argument + 2,
               argument + 3, argument + 4, argument + 5) < 1) {
        wait->state = "RUNNING";
        return;
    }
    if (call.number == SYS_restart_syscall)
        call.number = restarted_call(pid, tid, &call);
    if (call.number < 0)
        wait->state = "WAITPAGE";
    else if (call.number == SYS_futex)
        scan_describe_futex(pid, tid, argument, wait);
    else
        describe_call(pid, tid, &call, wait);
    /* If the thread woke meanwhile, the owner may be the thread itself, and the time limit anything. */
    if (!wait->owner_pid && wait->seconds_left < 0)
        return;
    scan_read_task(pid, tid, "syscall", again, sizeof again);
    if (strcmp(text, again))
        *wait = SCAN_STATE("RUNNING");
}
