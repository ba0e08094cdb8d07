/* The messages that no rule acts on and no trace holds. Each goes to the driver, or is refused with a note.
 * The library's own handlers would act on the shim's copy of the device alone, and report success. */
#include "backend_qnx.h"

#include "../engine/driver.h"
#include "../engine/waiting.h"
#include "../traces/recorder.h"

/* The longest reply is fdinfo's, which ends with a path. */
#define MAX_REPLY 4096

static int refuse_with(int error, resmgr_context_t *context, const char *what)
{
    recorder_note("%s by pid %d cannot be forwarded%s, and was refused with %s.", what, context->info.pid,
                  attached->replayed ? " in a replay" : "", error == ENOSYS ? "ENOSYS" : "ENOTSUP");
    return error;
}

static struct handle *handle_of(iofunc_ocb_t *ocb)
{
    return ((struct client *)ocb)->handle;
}

/* To a call by path, ENOSYS is no refusal: libc would go on to the driver. */
int refuse(resmgr_context_t *context, iofunc_ocb_t *ocb, const char *what)
{
    return refuse_with(ocb && handle_of(ocb) ? ENOSYS : ENOTSUP, context, what);
}

static bool reaches_driver(iofunc_ocb_t *ocb)
{
    return handle_of(ocb) && !attached->replayed;
}

/* Until `leave_driver`, other clients go on, and an unblock pulse interrupts this thread. */
static bool enter_driver(resmgr_context_t *context, iofunc_ocb_t *ocb, struct request *request)
{
    *request = (struct request){.id = (uint64_t)context->rcvid};
    if (!waiting_enter(request)) {
        recorder_note("%d requests are waiting, so a message by pid %d got EBUSY.", MAX_WAITING,
                      context->info.pid);
        return false;
    }
    if (handle_of(ocb))
        request->handle = handle_keep(handle_of(ocb));
    iofunc_attr_unlock(ocb->attr);
    errno = EOK;
    return true;
}

/* Returns the error of the call that gave `status`. pathconf gives -1 with none, for "no limit". */
static int leave_driver(iofunc_ocb_t *ocb, struct request *request, long status)
{
    int error = status == -1 ? errno : EOK;
    waiting_leave(request);
    if (request->handle)
        handle_release(request->handle);
    iofunc_attr_lock(ocb->attr);
    return error;
}

/* Sends the driver a message of `size` bytes as it came, and the client the driver's reply. */
static int relay(resmgr_context_t *context, const void *message, size_t size, iofunc_ocb_t *ocb)
{
    const struct _io_combine *header = message;
    struct _io_combine alone = {.type = header->type, .combine_len = (uint16_t)size};
    char reply[MAX_REPLY] = {0};
    size_t room =
        (size_t)context->info.dstmsglen < sizeof reply ? (size_t)context->info.dstmsglen : sizeof reply;
    struct request request;
    iov_t sent[2], received;
    SETIOV(&sent[0], &alone, sizeof alone);
    SETIOV(&sent[1], (void *)(header + 1), size - sizeof alone);
    SETIOV(&received, reply, room);
    if (!enter_driver(context, ocb, &request))
        return EBUSY;
    long status = MsgSendv(request.handle->fd, sent, 2, &received, 1);
    int error = leave_driver(ocb, &request, status);
    /* readblock() sends a seek and a read together, and only the last part is answered. */
    if (error != EOK || (header->combine_len & _IO_COMBINE_FLAG))
        return error;
    return MsgReply(context->rcvid, status, reply, room) < 0 ? errno : _RESMGR_NOREPLY;
}

static int on_lseek(resmgr_context_t *context, io_lseek_t *message, iofunc_ocb_t *ocb)
{
    if (reaches_driver(ocb))
        return relay(context, &message->i, sizeof message->i, ocb);
    return iofunc_lseek_default(context, message, ocb);
}

/* `pidin fds` sends this. With no open of the driver, the shim's own is the one to describe. */
static int on_fdinfo(resmgr_context_t *context, io_fdinfo_t *message, iofunc_ocb_t *ocb)
{
    if (reaches_driver(ocb))
        return relay(context, &message->i, sizeof message->i, ocb);
    return iofunc_fdinfo_default(context, message, ocb);
}

/* ftruncate and posix_fallocate. In a replay, their effects are in the recorded reads and stats. */
static int on_space(resmgr_context_t *context, io_space_t *message, iofunc_ocb_t *ocb)
{
    if (reaches_driver(ocb))
        return relay(context, &message->i, sizeof message->i, ocb);
    return handle_of(ocb) ? EOK : refuse(context, ocb, "a space message without an open");
}

static int on_pathconf(resmgr_context_t *context, io_pathconf_t *message, iofunc_ocb_t *ocb)
{
    struct request request;
    if (attached->replayed)
        return refuse(context, ocb, "a pathconf message");
    if (handle_of(ocb))
        return relay(context, &message->i, sizeof message->i, ocb);
    if (!enter_driver(context, ocb, &request))
        return EBUSY;
    context->status = pathconf(attached->path, message->i.name);
    return leave_driver(ocb, &request, context->status);
}

#define REFUSAL(call)                                                                                        \
    static int on_##call(resmgr_context_t *context, io_##call##_t *message, iofunc_ocb_t *ocb)               \
    {                                                                                                        \
        (void)message;                                                                                       \
        return refuse(context, ocb, "the " #call " message");                                                \
    }
REFUSAL(acl)
REFUSAL(chmod)
REFUSAL(chown)
REFUSAL(lock)
REFUSAL(mmap)
REFUSAL(msg)
REFUSAL(openfd)
REFUSAL(power)
REFUSAL(shutdown)
REFUSAL(utime)

/* ENOENT sends libc on to the driver, which then sees the client itself. A replay must change no real file.
 */
#define SEND_ON(call, extra_t)                                                                               \
    static int on_##call(resmgr_context_t *context, io_##call##_t *message, RESMGR_HANDLE_T *handle,         \
                         extra_t *extra)                                                                     \
    {                                                                                                        \
        (void)message, (void)handle, (void)extra;                                                            \
        return attached->replayed ? refuse(context, NULL, "the " #call " message") : ENOENT;                 \
    }
SEND_ON(link, io_link_extra_t)
SEND_ON(mknod, void)
SEND_ON(mount, io_mount_extra_t)
SEND_ON(rename, io_rename_extra_t)
SEND_ON(unlink, void)

/* A replayed device is no symbolic link. */
static int on_readlink(resmgr_context_t *context, io_readlink_t *message, RESMGR_HANDLE_T *handle,
                       void *extra)
{
    (void)context, (void)message, (void)handle, (void)extra;
    return attached->replayed ? EINVAL : ENOENT;
}

/* A driver's own protocol, sent with MsgSend on the descriptor. It leads to no slot of the tables. */
static int on_private(message_context_t *context, int type, unsigned flags, void *unused)
{
    char what[48];
    (void)flags, (void)unused;
    snprintf(what, sizeof what, "the private message 0x%04x", (unsigned)type & 0xffff);
    MsgError(context->rcvid, refuse_with(ENOSYS, context, what));
    return 0;
}

void untraced_fill_tables(resmgr_connect_funcs_t *connects, resmgr_io_funcs_t *calls)
{
    connects->link = on_link;
    connects->mknod = on_mknod;
    connects->mount = on_mount;
    connects->readlink = on_readlink;
    connects->rename = on_rename;
    connects->unlink = on_unlink;
    calls->fdinfo = on_fdinfo;
    calls->lseek = on_lseek;
    calls->pathconf = on_pathconf;
    calls->space = on_space;
    calls->acl = on_acl;
    calls->chmod = on_chmod;
    calls->chown = on_chown;
    calls->lock = on_lock;
    calls->mmap = on_mmap;
    calls->msg = on_msg;
    calls->openfd = on_openfd;
    calls->power = on_power;
    calls->shutdown = on_shutdown;
    calls->utime = calls->utime64 = on_utime;
}

void untraced_refuse_private(dispatch_t *dispatch)
{
    /* The library keeps a range's bounds as shorts, so no range may cross 0x8000. */
    if (message_attach(dispatch, NULL, _IO_MAX + 1, 0x7fff, on_private, NULL) < 0 ||
        message_attach(dispatch, NULL, 0x8000, 0xffff, on_private, NULL) < 0)
        fprintf(stderr, "shim: private messages will be refused without a note: %s.\n", strerror(errno));
}
