/* Attached paths as FUSE files. Each request of Linux becomes the messages that QNX's libc would send. */
#ifndef BROKER_FUSE_H
#define BROKER_FUSE_H

#include "../../../shim/linux/fuse_abi_linux.h"
#include "../connections.h"

#include <sys/resmgr.h>

#define MAX_MOUNTS 256

/* A path's mount lasts as long as the world, so that a fault shim in front of it outlasts a driver's
 * restart. */
struct mount {
    struct link link;
    struct source source;
    bool is_published;
    /* Its servers, in the order in which an open tries them. */
    struct link attachments;
    /* Counts the lengths that Linux has been told. */
    uint64_t lengths_told;
    char path[];
};

struct attachment {
    struct link link;
    struct channel *channel;
    int handle, flags;
    /* Grows along its mount's list. */
    int64_t rank;
};

struct open_file {
    struct link link;
    struct mount *mount;
    /* The coid of its connection, which is also Linux's handle for it. */
    int number;
    /* Linux is one, and so is each request on it. The last closes it. */
    int users;
    pid_t pid, last_tid;
    bool is_seekable, is_nonblocking, through_shim;
    /* Where the driver takes it to be. */
    uint64_t offset;
    uint64_t poll_handle;
};

/* One request of Linux, while its messages are served. */
struct request {
    struct link link;
    struct mount *mount;
    struct open_file *file;
    int64_t tried_rank;
    /* The program's thread. Behind the fault shim, `header.tid` is the shim's. */
    pid_t pid, tid;
    struct timeout timeout;
    int priority;
    /* The message in flight, and its type. */
    struct message *message;
    uint16_t step;
    bool was_interrupted;
    struct alarm signal_alarm, descriptor_alarm;
    char call[160];
    struct wire_request header;
    char body[];
};

extern struct link requests, open_files;

/* fuse_replies.c */
void fuse_reply(const struct mount *mount, uint64_t unique, int error, const void *head, size_t head_size,
                const void *data, size_t size);
void fuse_reply_attributes(struct mount *mount, uint64_t unique, const struct stat *status);
void fuse_allow_parallel_writes(struct mount *mount);
void fuse_wake_poll(int open_number);
struct open_file *open_file_find(int64_t number);

/* fuse_requests.c */
void request_begin(struct request *request);
/* Ends it at once. Its server hears of that as of a client that has gone. */
void request_abandon(struct request *request, int error);
void open_file_release(struct open_file *file);

/* fuse_mounts.c. These return 0, or minus an errno value. `path` is made plain in place. */
extern bool (*is_shim)(pid_t pid);
int path_mount(char *path);
int path_attach(char *path, struct channel *channel, int handle, int flags, uid_t user);
void path_detach(pid_t owner, int64_t handle);
void paths_forget(const struct channel *channel);

#endif
