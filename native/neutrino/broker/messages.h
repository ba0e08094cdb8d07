/* Channels, and the messages and pulses in their queues. A function that can fail returns an errno value. */
#ifndef BROKER_MESSAGES_H
#define BROKER_MESSAGES_H

#include "base.h"

/* Of pulses in one queue, with a run of equal ones counted once; and of all messages' data together. */
#define MAX_QUEUED_PULSES 65536
#define MAX_HELD_BYTES ((size_t)512 << 20)
/* A rcvid is its sender's number and then its scoid's index, in 31 bits, since programs keep it in an int. */
#define SCOID_BITS 12
#define SENDER_NUMBERS (1 << (31 - SCOID_BITS))

struct channel {
    struct link link, queue, receivers;
    pid_t owner;
    int chid;
    unsigned flags;
    size_t pulse_count;
    /* The last name that was attached to it, without "local/". */
    char name[64];
};

/* One process as one channel's server knows it. */
struct client {
    struct link link;
    int scoid, connection_count;
    pid_t pid;
    struct channel *channel;
};

/* What TimerTimeout asked for. */
struct timeout {
    int states;
    clockid_t clock;
    uint64_t nanoseconds;
};

/* What the sender of a message gets. `pieces` is a file with what MsgWrite wrote and with the reply, or
 * -1. */
struct outcome {
    int error;
    int64_t status;
    const void *data;
    size_t size;
    int pieces;
};

/* What waits in a queue: a message, or a run of equal pulses. */
struct entry {
    struct link link;
    int priority;
    unsigned pulse_count;
    struct _pulse pulse;
};

struct message {
    struct link link;
    /* It is in its channel's queue while the sender is in SEND. */
    struct entry entry;
    struct client *client;
    int rcvid;
    struct _msg_info info;
    /* Null once the sender has gone. */
    void (*finish)(void *sender, const struct outcome *outcome);
    void *sender;
    /* The call that it stands for, such as "read /dev/x". Null for MsgSend. */
    const char *call;
    struct timeout timeout;
    struct alarm alarm;
    int unblock_error, pieces;
    size_t written;
    char data[];
};

/* A thread in MsgReceive. `take` gets a message, or a pulse, or an error. */
struct receiver {
    struct link link;
    struct channel *channel;
    bool pulses_only;
    struct alarm alarm;
    void (*take)(struct receiver *receiver, struct message *message, const struct entry *pulse, int error);
};

extern struct link channels, messages_in_flight;

/* Returns NULL past the bound on data. The caller fills in the data and the sender, and then sends it. */
struct message *message_create(size_t size, size_t room);
void message_send(struct message *message, struct client *client, int sender_number);
/* The message that a server has received under this id, or NULL. */
struct message *message_find(pid_t server, int64_t rcvid);
bool message_is_queued(const struct message *message);
int message_write(struct message *message, size_t offset, const void *data, size_t *size);
void message_reply(struct message *message, int64_t status, const void *data, size_t size);
/* As MsgError does. */
void message_fail(struct message *message, int error);
/* A signal or a timeout. The sender stays if its server has asked to hear of that. */
void message_unblock(struct message *message, int error);
/* The sender has gone. */
void message_abandon(struct message *message);
void message_destroy(struct message *message);

int pulse_send(struct channel *channel, int scoid, int priority, int code, long value);
void receiver_wait(struct receiver *receiver, struct channel *channel, const struct timeout *timeout);
void receiver_leave(struct receiver *receiver);
/* Fails its senders and receivers with ESRCH, and drops its pulses. */
void channel_empty(struct channel *channel);

#endif
