/* The QNX back end: a resource manager in front of the driver's. Each thread of a pool serves the message
 * that it received, so the library handles dup, close and combined messages as for any other server. */
#include "backend_qnx.h"

#include <devctl.h>
#include <fcntl.h>
#include <sys/dcmd_all.h>

#include "../base/payloads.h"
#include "../base/system.h"
#include "../engine/driver.h"
#include "../engine/engine.h"
#include "../engine/polls.h"
#include "../engine/readiness.h"
#include "../engine/waiting.h"

static dispatch_t *dispatch;
static iofunc_attr_t device;
static atomic_bool is_missing;
static int device_id, control_id;

static struct request request_of(resmgr_context_t *context, enum op op, iofunc_ocb_t *ocb)
{
    struct request request = {.op = op, .id = (uint64_t)context->rcvid, .pid = context->info.pid};
    request.tid = context->info.tid;
    request.handle = ocb ? ((struct client *)ocb)->handle : NULL;
    return request;
}

/* Serves a request without the device's lock, which the library holds around a handler. Holding it while the
 * driver blocks would stall every other client. */
static void serve_unlocked(struct request *request)
{
    if (request->handle)
        handle_keep(request->handle);
    iofunc_attr_unlock(&device);
    engine_serve(request);
    if (request->handle)
        handle_release(request->handle);
    iofunc_attr_lock(&device);
}

/* Gives the shim's device the driver's owner, mode and times. Opens are checked against them here, since the
 * driver sees only the shim's credentials. */
static void copy_status(const struct stat *status)
{
    device.mode = status->st_mode;
    device.uid = status->st_uid;
    device.gid = status->st_gid;
    device.nbytes = status->st_size;
    device.rdev = status->st_rdev;
    device.inode = status->st_ino;
    device.atime = status->st_atime;
    device.mtime = status->st_mtime;
    device.ctime = status->st_ctime;
}

static int on_open(resmgr_context_t *context, io_open_t *message, RESMGR_HANDLE_T *handle, void *extra)
{
    struct request request = request_of(context, OP_OPEN, NULL);
    unsigned flags = message->connect.ioflag, access = flags & (_IO_FLAG_RD | _IO_FLAG_WR);
    (void)handle, (void)extra;
    /* ENOENT sends libc on to the next server, and that is how the shim itself reaches the driver. */
    if (context->info.pid == getpid())
        return ENOENT;
    if (is_missing && !(flags & O_CREAT))
        return ENOENT;
    if (is_missing) {
        request.open_flags = O_CREAT | ((int)flags & O_EXCL);
        request.created_mode = message->connect.mode & 0777;
        /* To the library the shim's own device exists. */
        message->connect.ioflag &= ~(unsigned)O_EXCL;
    }
    iofunc_attr_lock(&device);
    int error = iofunc_open(context, message, &device, NULL, NULL);
    iofunc_attr_unlock(&device);
    if (error != EOK)
        return error;
    /* stat() and access() connect, ask and close in one message, which is no open to the client. */
    if (access && message->connect.subtype != _IO_CONNECT_COMBINE_CLOSE) {
        request.open_flags |= access == _IO_FLAG_RD ? O_RDONLY : access == _IO_FLAG_WR ? O_WRONLY : O_RDWR;
        request.open_flags |= (int)flags & (O_APPEND | O_NONBLOCK | O_SYNC | O_DSYNC | O_RSYNC | O_TRUNC);
        request.nonblocking = flags & O_NONBLOCK;
        engine_serve(&request);
        if (request.error)
            return request.error;
        is_missing = false;
    }
    struct client *client = shim_zeroed(sizeof *client);
    client->handle = request.handle;
    if (request.handle)
        request.handle->native = client;
    iofunc_attr_lock(&device);
    error = iofunc_ocb_attach(context, message, &client->ocb, &device, NULL);
    iofunc_attr_unlock(&device);
    if (error != EOK) {
        if (request.handle)
            handle_release(request.handle);
        free(client);
    }
    return error;
}

/* Unlike the other handlers, this is called without the device's lock. */
static int on_close(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb)
{
    struct client *client = (struct client *)ocb;
    if (client->handle) {
        readiness_forget(client->handle);
        polls_end(client->handle);
        handle_release(client->handle);
    }
    iofunc_attr_lock(&device);
    iofunc_notify_remove(NULL, client->notify);
    iofunc_attr_unlock(&device);
    return iofunc_close_ocb_default(context, reserved, ocb);
}

/* The close of one descriptor. It is served without letting go of the lock, which the library may hold. */
static int on_close_dup(resmgr_context_t *context, io_close_t *message, iofunc_ocb_t *ocb)
{
    struct request request = request_of(context, OP_CLOSE, ocb);
    if (request.handle)
        engine_serve(&request);
    int error = iofunc_close_dup_default(context, message, ocb);
    return error != EOK ? error : request.error;
}

static int on_sync(resmgr_context_t *context, io_sync_t *message, iofunc_ocb_t *ocb)
{
    struct request request = request_of(context, OP_FSYNC, ocb);
    if (!request.handle)
        return refuse(context, ocb, "a sync message without an open");
    request.native = message;
    serve_unlocked(&request);
    return request.error;
}

/* pread and pwrite put their offset after the header. Returns the length of all that, or 0. */
static size_t read_extension(resmgr_context_t *context, uint32_t xtype, size_t header,
                             struct request *request)
{
    struct _xtype_offset position;
    if ((xtype & _IO_XTYPE_MASK) == _IO_XTYPE_NONE)
        return header;
    if ((xtype & _IO_XTYPE_MASK) != _IO_XTYPE_OFFSET ||
        resmgr_msgget(context, &position, sizeof position, header) != sizeof position)
        return 0;
    request->positioned = true;
    request->offset = position.offset;
    return header + sizeof position;
}

static size_t at_most(size_t length, size_t limit)
{
    return length < limit ? length : limit;
}

static int on_read(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb)
{
    struct request request = request_of(context, OP_READ, ocb);
    int nonblocking, error = iofunc_read_verify(context, message, ocb, &nonblocking);
    if (error != EOK || !request.handle)
        return error != EOK ? error : EBADF;
    if (!read_extension(context, message->i.xtype, sizeof message->i, &request))
        return refuse(context, ocb, "a readcond or another extended read");
    request.nonblocking = nonblocking;
    request.out_capacity = at_most(_IO_READ_GET_NBYTES(message), MAX_PAYLOAD);
    serve_unlocked(&request);
    /* The library would reply after this returns, when the buffer is gone. */
    if (!request.error && MsgReply(context->rcvid, (long)request.result, request.out, request.out_length) < 0)
        request.error = errno;
    payload_free(request.out, request.out_capacity);
    return request.error ? request.error : _RESMGR_NOREPLY;
}

static int on_write(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb)
{
    struct request request = request_of(context, OP_WRITE, ocb);
    int nonblocking, error = iofunc_write_verify(context, message, ocb, &nonblocking);
    if (error != EOK || !request.handle)
        return error != EOK ? error : EBADF;
    size_t header = read_extension(context, message->i.xtype, sizeof message->i, &request);
    if (!header)
        return refuse(context, ocb, "an extended write");
    request.nonblocking = nonblocking;
    request.in_length = at_most(_IO_WRITE_GET_NBYTES(message), MAX_PAYLOAD);
    iofunc_attr_unlock(&device);
    uint8_t *data = payload_allocate(&request.in_length, true);
    iofunc_attr_lock(&device);
    request.in = data;
    if (resmgr_msgget(context, data, request.in_length, header) == (ssize_t)request.in_length)
        serve_unlocked(&request);
    else
        request.error = EBADMSG;
    payload_free(data, request.in_length);
    _IO_SET_WRITE_NBYTES(context, request.result);
    return request.error ? request.error : _RESMGR_NPARTS(0);
}

static int on_devctl(resmgr_context_t *context, io_devctl_t *message, iofunc_ocb_t *ocb)
{
    struct request request = request_of(context, OP_DEVCTL, ocb);
    if (!request.handle)
        return refuse(context, ocb, "a devctl without an open");
    size_t length = message->i.nbytes, room = (size_t)context->info.dstmsglen;
    if (length > MAX_PAYLOAD)
        return refuse(context, ocb, "a devctl of over 16 MiB");
    /* The request's header and the reply's, which would overlay it. */
    io_devctl_t headers[2] = {{.i = message->i}};
    headers[0].i.combine_len = sizeof message->i;
    request.out_capacity = room > sizeof message->o ? at_most(room - sizeof message->o, MAX_PAYLOAD) : 0;
    /* One block for both directions, so that no thread holds half of what it needs. */
    size_t both = length + request.out_capacity, given = both;
    iofunc_attr_unlock(&device);
    uint8_t *in = payload_allocate(&given, true);
    iofunc_attr_lock(&device);
    if (given < both) {
        payload_free(in, given);
        return ENOMEM;
    }
    memset(in, 0, both);
    ssize_t got = resmgr_msgget(context, in, length, sizeof message->i);
    request.native = headers;
    request.cmd = (uint32_t)message->i.dcmd;
    request.named = name_of_devctl(request.cmd);
    request.in = in;
    request.in_length = got > 0 ? (size_t)got : 0;
    headers[1].o.nbytes = (uint32_t)request.out_capacity;
    /* What the driver does not write over stays as the client sent it. */
    request.out = in + length;
    memcpy(request.out, in, at_most(request.in_length, request.out_capacity));
    serve_unlocked(&request);
    if (!request.error && request.cmd == (uint32_t)DCMD_ALL_SETFLAGS && request.in_length >= sizeof(int)) {
        int flags;
        memcpy(&flags, in, sizeof flags);
        ocb->ioflag = (ocb->ioflag & ~O_NONBLOCK) | (flags & O_NONBLOCK);
        request.handle->nonblocking = flags & O_NONBLOCK;
    }
    iov_t reply[2];
    headers[1].o.ret_val = (int32_t)request.result;
    SETIOV(&reply[0], &headers[1].o, sizeof message->o);
    SETIOV(&reply[1], request.out, request.out_length);
    if (!request.error && MsgReplyv(context->rcvid, EOK, reply, 2) < 0)
        request.error = errno;
    payload_free(in, both);
    return request.error ? request.error : _RESMGR_NOREPLY;
}

static int on_stat(resmgr_context_t *context, io_stat_t *message, iofunc_ocb_t *ocb)
{
    struct request request = request_of(context, OP_STAT, ocb);
    serve_unlocked(&request);
    if (request.error)
        return request.error;
    /* The library knows which layout of struct stat this client wants. */
    copy_status(&request.status);
    return iofunc_stat_default(context, message, ocb);
}

/* Interrupts the request that a pulse names. Only the thread that serves it replies, and just once. */
static int unblock(resmgr_context_t *context, const io_pulse_t *message)
{
#if __QNX__ >= 800
    int64_t in_pulse = message->value.sival_long;
#else
    int64_t in_pulse = message->value.sival_int;
#endif
    /* Programs disagree on which of these names the request, and a pulse may be stale. */
    int64_t ids[] = {context->rcvid, in_pulse};
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        if (wants_unblocking(ids[i]))
            waiting_interrupt((uint64_t)ids[i]);
    return _RESMGR_NOREPLY;
}

static int on_unblock(resmgr_context_t *context, io_pulse_t *message, iofunc_ocb_t *ocb)
{
    (void)ocb;
    return unblock(context, message);
}

static int on_unblock_of_open(resmgr_context_t *context, io_pulse_t *message, RESMGR_HANDLE_T *handle,
                              void *extra)
{
    (void)handle, (void)extra;
    return unblock(context, message);
}

/* Only among ordinary files. A missing device means that its driver is not running. */
static bool may_be_created(const struct attachment *attachment)
{
    struct stat status;
    bool is_device =
        strncmp(attachment->path, "/dev/", 5) == 0 && strncmp(attachment->path, "/dev/shmem/", 11) != 0;
    return attachment->may_be_missing && !is_device && backend_stat(&status) < 0 && errno == ENOENT;
}

void backend_prepare(const struct attachment *attachment, struct stat *status)
{
    static resmgr_connect_funcs_t connects;
    static resmgr_io_funcs_t calls;
    attached = attachment;
    if (attachment->replayed)
        *status = *attachment->replayed;
    else if ((is_missing = may_be_created(attachment)))
        *status = (struct stat){.st_mode = S_IFREG | 0666};
    else if (backend_stat(status) < 0)
        shim_die(STATUS_CANNOT_ATTACH, "cannot find %s: %s. Start its driver first, or replay a trace.",
                 attachment->path, strerror(errno));
    if (S_ISDIR(status->st_mode))
        shim_die(STATUS_CANNOT_ATTACH, "%s is a directory. Name a device.", attachment->path);
    if (!(dispatch = dispatch_create()))
        shim_die(STATUS_CANNOT_ATTACH, "cannot create a channel: %s. Run as root, or see shim.secpol.",
                 strerror(errno));
    iofunc_func_init(_RESMGR_CONNECT_NFUNCS, &connects, _RESMGR_IO_NFUNCS, &calls);
    connects.open = on_open;
    connects.unblock = on_unblock_of_open;
#if __QNX__ >= 800
    connects.combo = NULL; /* so that a call by path comes to on_open, and then to its own handler */
#endif
    calls.read = calls.read64 = on_read;
    calls.write = calls.write64 = on_write;
    calls.devctl = on_devctl;
    calls.stat = on_stat;
    calls.notify = calls.notify64 = on_notify;
    calls.unblock = on_unblock;
    calls.sync = on_sync;
    calls.close_dup = on_close_dup;
    calls.close_ocb = on_close;
    untraced_fill_tables(&connects, &calls);
    /* The library keeps dup, since descriptors that share an open share the driver's too.
     * It also keeps lock_ocb, unlock_ocb, check_msg, pause and unpause, which no client's call is for. */
    iofunc_attr_init(&device, status->st_mode, NULL, NULL);
    copy_status(status);
    control_id = control_attach(dispatch, attachment->name);
    device_id = attach_path(dispatch, attachment->path, _RESMGR_FLAG_BEFORE, &connects, &calls, &device);
    untraced_refuse_private(dispatch);
}

void backend_start(void)
{
    /* Beyond those that may wait, some must stay free for unblock pulses and the shim's own opens. */
    thread_pool_attr_t pool = {
        .handle = dispatch,
        .context_alloc = dispatch_context_alloc,
        .block_func = dispatch_block,
        .unblock_func = dispatch_unblock,
        .handler_func = dispatch_handler,
        .context_free = dispatch_context_free,
        .lo_water = 2,
        .increment = 1,
        .hi_water = 8,
        .maximum = MAX_WAITING + 8,
    };
    thread_pool_t *threads = thread_pool_create(&pool, 0);
    if (!threads || thread_pool_start(threads) < 0)
        shim_die(STATUS_CANNOT_ATTACH, "cannot start threads: %s.", strerror(errno));
}

void backend_stop(void)
{
    resmgr_detach(dispatch, device_id, _RESMGR_DETACH_PATHNAME);
    resmgr_detach(dispatch, control_id, _RESMGR_DETACH_PATHNAME);
    if (attached->copy)
        unlink(attached->copy);
}
