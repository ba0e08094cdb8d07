/* Each check is one fact of QNX's message passing. It runs in a process of its own. */
#ifndef CHECKS_H
#define CHECKS_H

#define THREAD_POOL_PARAM_T dispatch_context_t
#include <sys/iofunc.h>

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/dispatch.h>
#include <sys/neutrino.h>
#include <sys/wait.h>
#include <unistd.h>

#ifdef __RCVID_T_SIZE
typedef rcvid_t receipt_t;
#define RECEIPT_IN(pulse) ((pulse).value.sival_long)
#else
typedef int receipt_t;
#define RECEIPT_IN(pulse) ((pulse).value.sival_int)
#endif

#define MILLISECOND 1000000ull

struct check {
    const char *name;
    void (*run)(void);
};

#define CHECK(name) {#name, name}
/* Each list ends with an empty entry. */
extern const struct check MESSAGE_CHECKS[], PULSE_CHECKS[], FILE_CHECKS[];

/* These end the check, unless it holds. */
#define EXPECT(seen, wanted) expect(#seen, (long)(seen), (long)(wanted))
#define EXPECT_ERROR(call, error) expect(#call, (call) == -1 ? errno : EOK, error)
#define EXPECT_TEXT(seen, wanted) expect_text(#seen, seen, wanted)
void expect(const char *what, long seen, long wanted);
void expect_text(const char *what, const char *seen, const char *wanted);
void skip(const char *reason);

/* A channel, and a side channel to it. */
struct pair {
    int chid, coid;
};
struct pair make_pair(unsigned flags);
void set_timeout(int states, uint64_t nanoseconds);
struct _pulse next_pulse(int chid);
/* A handler that does nothing, so that the signal only interrupts. */
void catch_signal(int number);
/* Runs a function in a child, which ends with it. */
pid_t in_child(void (*run)(void));
void expect_success(pid_t child);

/* A thread that sends one text. */
struct sender {
    int coid, priority, timeout_states;
    const char *text;
    char reply[8];
    long status;
    int error;
    pthread_t thread;
};
void start_sending(struct sender *sender);
void await_sender(struct sender *sender);

#endif
