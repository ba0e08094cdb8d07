/* Shared between the files of the QNX back end. */
#ifndef SHIM_BACKEND_QNX_H
#define SHIM_BACKEND_QNX_H

#include "../engine/backend.h"

#define THREAD_POOL_PARAM_T dispatch_context_t

/* This order is required. */
#include <sys/iofunc.h>

#include <sys/dispatch.h>
#include <sys/neutrino.h>

/* One open of the device or of the control device. */
struct client {
    iofunc_ocb_t ocb;
    struct handle *handle; /* NULL for a stat by path, and for the control device */
    iofunc_notify_t notify[3];
    struct bytes reply; /* of the control device */
    size_t reply_read;
};

/* `backend_prepare` sets this before any thread exists, and it never changes. */
extern const struct attachment *attached;

/* NULL for a command that has no name. */
const struct command_name *name_of_devctl(uint32_t cmd);
/* Whether the client whose message has this receive id has asked to be unblocked. */
bool wants_unblocking(int64_t id);
/* The notify conditions that stand for these events of poll. */
int conditions_of(short events);

/* Each open of the path is a `struct client`. Exits with the cure when the system refuses. */
int attach_path(dispatch_t *, const char *path, unsigned flags, const resmgr_connect_funcs_t *,
                const resmgr_io_funcs_t *, iofunc_attr_t *);
int control_attach(dispatch_t *, const char *name);
int on_notify(resmgr_context_t *, io_notify_t *, iofunc_ocb_t *);

void untraced_fill_tables(resmgr_connect_funcs_t *, resmgr_io_funcs_t *);
void untraced_refuse_private(dispatch_t *);
/* Notes that `what` cannot be forwarded, and returns the error for the client. */
int refuse(resmgr_context_t *, iofunc_ocb_t *, const char *what);

#endif
