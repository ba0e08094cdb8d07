/* Shared among the files of the Linux back end. */
#ifndef SHIM_BACKEND_LINUX_H
#define SHIM_BACKEND_LINUX_H

#include "../engine/backend.h"
#include "fuse_abi_linux.h"

/* namespace_linux.c: mounts FUSE over the path, where only joined programs see it. */
struct mounted {
    int fuse;
    int real;           /* what the mount covers, opened with O_PATH; -1 in a replay */
    bool serves_others; /* clients may be other users */
    bool is_device;     /* it is no regular file, though the mount has to be one */
};
struct mounted namespace_mount(const struct attachment *);
void namespace_unmount(void);

/* cover_linux.c: what becomes of the covered path. */
void cover_begin(const char *covered, bool is_of_missing_file, int janitor_socket);
/* Whether the path is only our placeholder for a file that a client has yet to create. */
bool cover_is_of_missing_file(void);
void cover_keep_created_file(void);
/* Mounts over the path again if it has been replaced. `real` then leads to the new file. */
bool cover_again(const char *path, int real);

/* backend_linux.c: `backend_prepare` sets these before any thread exists, and they never change. */
extern const struct attachment *attached;
extern struct mounted mounted;

/* control_linux.c: the socket behind `ctl` and `join`. */
int control_listen(const char *name);
void control_start(int listener);
pid_t control_pid_of(const char *name);

/* caller_linux.c: what FUSE does not say about the thread that asks. */
pid_t caller_process(pid_t tid);
#define CALL_ARGUMENTS 5
/* The system call that the thread is in, or -1 if that cannot be seen. */
long caller_call(pid_t tid, uint64_t arguments[static CALL_ARGUMENTS]);
/* A number in the thread's status, or 0. */
uint64_t caller_status(pid_t tid, const char *field, int base);
/* Whether the workbench's runner traces the thread. */
bool caller_is_under_runner(pid_t tid);
bool caller_peek(pid_t tid, uint64_t address, void *data, size_t length);
bool caller_poke(pid_t tid, uint64_t address, const void *data, size_t length);
/* This thread then opens files as the caller does, until `caller_act_as_self`. */
void caller_impersonate(const struct wire_request *);
void caller_act_as_self(void);

/* length_linux.c: the length that the kernel believes the file to have, for an open that cannot seek. */
void length_watch(struct handle *);
void length_forget(const struct handle *);
/* Brings it up to date, and returns the bytes that wait. With `anew`, a length in the next reply is void. */
size_t length_update(bool anew);
/* The length for a reply that the kernel will take as it is. */
uint64_t length_to_reply(void);

/* transfer_linux.c: a read or write, which the kernel may have cut into pieces. */
struct piece {
    uint64_t unique;
    pid_t tid;
    const struct wire_transfer *wire;
    size_t largest_whole; /* a larger piece may be the first of several */
};
/* Serves `request`, whose `op`, `id`, `pid` and `handle` are set, and replies. */
void transfer_serve(struct request *, const struct piece *);
void transfer_forget(const struct handle *);

/* ioctl_linux.c: serves an ioctl as `transfer_serve` serves a read or write. */
void ioctl_serve(struct request *, pid_t tid, const struct wire_ioctl *);

/* neutrino_linux.c: serves an ioctl that carries one of QNX's calls. Returns false for any other. */
bool neutrino_serve(struct request *, const struct wire_ioctl *);
/* The broker reads this name, so that the client keeps its place in the wait graph. */
void neutrino_name_thread(pid_t client);

/* reply_linux.c: answers the request `unique`. With an error, `head` and `data` are not sent. */
void fuse_reply(uint64_t unique, int error, const void *head, size_t head_length, const void *data,
                size_t length);
/* Raises the file's length. The kernel never lowers it this way. */
void fuse_tell_length(uint64_t length);

#endif
