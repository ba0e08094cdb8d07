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
};
struct mounted namespace_mount(const struct attachment *);
void namespace_unmount(void);

/* backend_linux.c: `backend_prepare` sets these before any thread exists, and they never change. */
extern const struct attachment *attached;
extern struct mounted mounted;

/* control_linux.c: the socket behind `ctl` and `join`. */
int control_listen(const char *name);
void control_start(int listener);
pid_t control_pid_of(const char *name);

/* caller_linux.c: what FUSE does not say about the thread that asks. */
pid_t caller_process(pid_t tid);
/* The buffer and length of the read or write that the thread is in. */
bool caller_transfer(pid_t tid, enum op, uint64_t *address, size_t *length);
bool caller_peek(pid_t tid, uint64_t address, void *data, size_t length);
bool caller_poke(pid_t tid, uint64_t address, const void *data, size_t length);
/* This thread then opens files as the caller does, until `caller_act_as_self`. */
void caller_impersonate(const struct wire_request *);
void caller_act_as_self(void);

/* transfer_linux.c: a read or write, which the kernel may have cut into pieces. */
struct piece {
    uint64_t unique;
    pid_t tid;
    const struct wire_transfer *wire;
    size_t largest_whole; /* a larger piece may be the first of several */
};
/* Serves `request`, whose `op`, `id`, `pid` and `handle` are set, and replies. */
void transfer_serve(struct request *, const struct piece *, struct bytes *buffer);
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

#endif
