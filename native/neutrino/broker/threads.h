/* The threads that have called the broker, each with its socket. */
#ifndef BROKER_THREADS_H
#define BROKER_THREADS_H

#include "messages.h"

struct thread {
    struct link link;
    struct source source;
    pid_t pid, tid;
    uid_t uid;
    /* Its part of a rcvid. */
    int number, priority;
    struct timeout timeout;
    /* Of the call that it waits in. */
    bool answer_in_file;
    size_t room;
    struct message *sending;
    struct receiver receiver;
    /* What that call has received: a rcvid, or a pulse on a channel. */
    int taken_rcvid, taken_chid;
    struct entry taken_pulse;
};

extern struct link threads;

/* The thread's innermost call, since a signal handler's has a socket of its own. NULL if it has made none. */
struct thread *thread_find(pid_t tid);
/* A number for a sender, which no thread and no message has. */
int unused_sender_number(void);

#endif
