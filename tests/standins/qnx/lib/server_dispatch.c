/* A server's side of message passing, and the dispatch layer over it. */
#include "messages.h"

#include <sys/dispatch.h>
#include <sys/epoll.h>

/* On 8.0 a receive id has this bit set, so that one kept in an int names nothing. */
#define RCVID_MARK (INT64_C(1) << 62)

struct attachment {
    const resmgr_connect_funcs_t *connects;
    const resmgr_io_funcs_t *calls;
    iofunc_attr_t *attributes;
    struct sockaddr_un address;
};

static struct held {
    STANDIN_RCVID id;
    int line;
    struct _msg_info info;
    struct standin_binding *binding;
    struct held *next;
} *held_clients;

union _dispatch_context {
    struct {
        resmgr_context_t resmgr;
        iov_t second_part;
        enum { MESSAGE, UNBLOCK, DISCONNECT } kind;
    };
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct attachment attachments[4];
static int attached, channel;

/* As QNX documents, the bounds are kept as shorts. */
static struct range {
    short low, high;
    int (*handler)(message_context_t *, int code, unsigned flags, void *handle);
    void *handle;
} ranges[4];
static int range_count;

static void listen_to(int socket, int operation, uint64_t name)
{
    epoll_ctl(channel, operation, socket, &(struct epoll_event){EPOLLIN | EPOLLONESHOT, {.u64 = name}});
}

static void add_binding(struct attachment *attachment, int socket, bool listens)
{
    struct standin_binding *binding = malloc(sizeof *binding);
    *binding = (struct standin_binding){attachment, socket, 1, listens, NULL};
    listen_to(socket, EPOLL_CTL_ADD, (uintptr_t)binding);
}

dispatch_t *dispatch_create(void)
{
    channel = epoll_create1(EPOLL_CLOEXEC);
    return (dispatch_t *)&channel;
}

static bool is_refused(const char *name, int error)
{
    char path[256];
    snprintf(path, sizeof path, "%s/%s", PATHSPACE, name);
    return access(path, F_OK) == 0 && (errno = error);
}

int resmgr_attach(dispatch_t *dispatch, resmgr_attr_t *sizes, const char *path, enum _file_type type,
                  unsigned flags, const resmgr_connect_funcs_t *connects, const resmgr_io_funcs_t *calls,
                  RESMGR_HANDLE_T *handle)
{
    errno = PATHSPACE ? EINVAL : EPERM;
    if (!PATHSPACE || !dispatch || !sizes->nparts_max || type != _FTYPE_ANY || is_refused("EACCES", EACCES) ||
        is_refused("EPERM", EPERM))
        return -1;
    struct attachment *attachment = &attachments[attached];
    *attachment =
        (struct attachment){connects, calls, handle, address_of(path, !(flags & _RESMGR_FLAG_BEFORE))};
    int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    unlink(attachment->address.sun_path);
    if (bind(listener, (struct sockaddr *)&attachment->address, sizeof attachment->address) < 0 ||
        listen(listener, 256) < 0)
        return -1;
    add_binding(attachment, listener, true);
    return attached++;
}

int message_attach(dispatch_t *dispatch, void *attributes, int low, int high,
                   int (*handler)(message_context_t *, int code, unsigned flags, void *handle), void *handle)
{
    ranges[range_count++] = (struct range){(short)low, (short)high, handler, handle};
    return 0;
}

int resmgr_detach(dispatch_t *dispatch, int id, unsigned flags)
{
    return unlink(attachments[id].address.sun_path);
}

/* Call with the lock. */
static struct held **find(STANDIN_RCVID id)
{
    struct held **link = &held_clients;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    errno = *link ? errno : ESRCH;
    return link;
}

int MsgInfo(STANDIN_RCVID id, struct _msg_info *info)
{
    pthread_mutex_lock(&lock);
    struct held *client = *find(id);
    if (client)
        *info = client->info;
    pthread_mutex_unlock(&lock);
    return client ? 0 : -1;
}

int standin_socket_of(STANDIN_RCVID id)
{
    pthread_mutex_lock(&lock);
    int line = fcntl((*find(id))->line, F_DUPFD_CLOEXEC, 0);
    pthread_mutex_unlock(&lock);
    return line;
}

static int answer(STANDIN_RCVID id, struct answer answer, const iov_t *parts, size_t count)
{
    pthread_mutex_lock(&lock);
    struct held **link = find(id), *client = *link;
    if (client)
        *link = client->next;
    pthread_mutex_unlock(&lock);
    if (!client)
        return -1;
    for (size_t i = 0; i < count; i++)
        answer.length += parts[i].iov_len;
    epoll_ctl(channel, EPOLL_CTL_DEL, client->line, NULL);
    transfer_all(client->line, &answer, sizeof answer, true);
    for (size_t i = 0; i < count; i++)
        transfer_all(client->line, parts[i].iov_base, parts[i].iov_len, true);
    close(client->line);
    free(client);
    return 0;
}

int MsgReplyv(STANDIN_RCVID id, long status, const iov_t *parts, size_t count)
{
    return answer(id, (struct answer){.status = status}, parts, count);
}

int MsgReply(STANDIN_RCVID id, long status, const void *data, size_t length)
{
    return MsgReplyv(id, status, &(iov_t){(void *)data, length}, 1);
}

int MsgError(STANDIN_RCVID id, int error)
{
    return answer(id, (struct answer){.error = error}, NULL, 0);
}

ssize_t resmgr_msgget(resmgr_context_t *context, void *buffer, size_t size, size_t offset)
{
    size_t left = context->info.srcmsglen > offset ? context->info.srcmsglen - offset : 0;
    memcpy(buffer, (char *)context->msg + offset, size < left ? size : left);
    return (ssize_t)(size < left ? size : left);
}

dispatch_context_t *dispatch_context_alloc(dispatch_t *dispatch)
{
    return calloc(1, sizeof(dispatch_context_t));
}

void dispatch_context_free(dispatch_context_t *context)
{
    free(context);
}

void dispatch_unblock(dispatch_context_t *context)
{
}

static bool receive_unblock(dispatch_context_t *context, STANDIN_RCVID id)
{
    pthread_mutex_lock(&lock);
    struct held *client = *find(id);
    if (client) {
        client->info.flags |= _NTO_MI_UNBLOCK_REQ;
        client->binding->references++;
        *context = (dispatch_context_t){
            .resmgr = {.rcvid = id, .info = client->info, .extra = client->binding}, .kind = UNBLOCK};
    }
    pthread_mutex_unlock(&lock);
    return client;
}

static bool receive_message(dispatch_context_t *context, struct standin_binding *binding)
{
    static int64_t received;
    union passed_descriptor control;
    struct envelope envelope = {0};
    struct iovec byte = {&(char){0}, 1};
    struct msghdr message = {
        .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    *context = (dispatch_context_t){.resmgr.extra = binding, .kind = DISCONNECT};
    if (recvmsg(binding->socket, &message, MSG_CMSG_CLOEXEC) <= 0)
        return true;
    struct held *client = calloc(1, sizeof *client);
    memcpy(&client->line, CMSG_DATA(&control.header), sizeof(int));
    transfer_all(client->line, &envelope, sizeof envelope, false);
    context->resmgr.msg = calloc(1, envelope.length + 4096);
    transfer_all(client->line, context->resmgr.msg, envelope.length, false);
    client->info = (struct _msg_info){
        .pid = envelope.pid, .srcmsglen = envelope.length, .dstmsglen = envelope.reply_room};
    client->binding = binding;
    context->kind = MESSAGE;
    context->resmgr.info = client->info;
    pthread_mutex_lock(&lock);
    binding->references++;
    context->resmgr.rcvid = client->id = (STANDIN_RCVID)(RCVID_MARK | ++received);
    client->next = held_clients;
    held_clients = client;
    listen_to(client->line, EPOLL_CTL_ADD, RCVID_MARK | client->id);
    pthread_mutex_unlock(&lock);
    listen_to(binding->socket, EPOLL_CTL_MOD, (uintptr_t)binding);
    return true;
}

dispatch_context_t *dispatch_block(dispatch_context_t *context)
{
    for (struct epoll_event event;;) {
        if (epoll_wait(channel, &event, 1, -1) != 1)
            continue;
        struct standin_binding *binding = event.data.ptr;
        if (event.data.u64 & RCVID_MARK) {
            if (receive_unblock(context, (STANDIN_RCVID)event.data.u64))
                return context;
        } else if (binding->listens) {
            add_binding(binding->attachment, accept4(binding->socket, NULL, NULL, SOCK_CLOEXEC), false);
            listen_to(binding->socket, EPOLL_CTL_MOD, event.data.u64);
        } else if (receive_message(context, binding)) {
            return context;
        }
    }
}

/* As in QNX's library, a handler runs with the attributes locked. */
static int call_handler(resmgr_context_t *context, int type, void *message)
{
    const resmgr_io_funcs_t *calls = context->extra->attachment->calls;
    iofunc_ocb_t *ocb = context->extra->ocb;
    int result = ENOSYS;
    if (!ocb)
        return EBADF;
    iofunc_attr_lock(ocb->attr);
#define HANDLE(kind, handler)                                                                                \
    result = type == (kind) && calls->handler ? calls->handler(context, message, ocb) : result
    HANDLE(_IO_READ, read);
    HANDLE(_IO_WRITE, write);
    HANDLE(_IO_STAT, stat);
    HANDLE(_IO_NOTIFY, notify);
    HANDLE(_IO_DEVCTL, devctl);
    HANDLE(_IO_PATHCONF, pathconf);
    HANDLE(_IO_LSEEK, lseek);
    HANDLE(_IO_CHMOD, chmod);
    HANDLE(_IO_CHOWN, chown);
    HANDLE(_IO_UTIME, utime);
    HANDLE(_IO_OPENFD, openfd);
    HANDLE(_IO_FDINFO, fdinfo);
    HANDLE(_IO_LOCK, lock);
    HANDLE(_IO_SPACE, space);
    HANDLE(_IO_SHUTDOWN, shutdown);
    HANDLE(_IO_MMAP, mmap);
    HANDLE(_IO_MSG, msg);
    HANDLE(_IO_SYNC, sync);
    HANDLE(_IO_CLOSE, close_dup);
    HANDLE(_IO_POWER, power);
    HANDLE(_IO_ACL, acl);
    HANDLE(_IO_READ64, read64);
    HANDLE(_IO_WRITE64, write64);
    HANDLE(_IO_NOTIFY64, notify64);
    HANDLE(_IO_UTIME64, utime64);
    HANDLE(_PULSE_CODE_UNBLOCK, unblock);
    iofunc_attr_unlock(ocb->attr);
    return result;
}

static int call_connect_handler(resmgr_context_t *context, int subtype, void *message)
{
    const struct attachment *attachment = context->extra->attachment;
#define CONNECT(kind, handler)                                                                               \
    if (subtype == (kind) && attachment->connects->handler)                                                  \
    return attachment->connects->handler(context, message, attachment->attributes, NULL)
    CONNECT(_IO_CONNECT_OPEN, open);
    CONNECT(_IO_CONNECT_COMBINE_CLOSE, open);
    CONNECT(_IO_CONNECT_UNLINK, unlink);
    CONNECT(_IO_CONNECT_RENAME, rename);
    CONNECT(_IO_CONNECT_MKNOD, mknod);
    CONNECT(_IO_CONNECT_READLINK, readlink);
    CONNECT(_IO_CONNECT_LINK, link);
    CONNECT(_IO_CONNECT_MOUNT, mount);
    return ENOSYS;
}

/* Such a handler replies by itself. */
static int call_private_handler(resmgr_context_t *context)
{
    int type = context->msg->type;
    for (const struct range *range = ranges; range < ranges + range_count; range++) {
        if (range->low <= (short)type && (short)type <= range->high) {
            range->handler(context, type, 0, range->handle);
            return _RESMGR_NOREPLY;
        }
    }
    return ENOSYS;
}

static int handle(dispatch_context_t *whole)
{
    resmgr_context_t *context = &whole->resmgr;
    const struct attachment *attachment = context->extra->attachment;
    io_pulse_t pulse = {.code = _PULSE_CODE_UNBLOCK};
    memcpy(&pulse.value, &context->rcvid, sizeof context->rcvid);
    io_open_t *message = (io_open_t *)context->msg;
    if (whole->kind == UNBLOCK && context->extra->ocb)
        return call_handler(context, _PULSE_CODE_UNBLOCK, &pulse);
    if (whole->kind == UNBLOCK && attachment->connects->unblock)
        return attachment->connects->unblock(context, &pulse, attachment->attributes, NULL);
    if (whole->kind != MESSAGE)
        return _RESMGR_NOREPLY;
    if (message->connect.type > _IO_MAX)
        return call_private_handler(context);
    if (message->connect.type != _IO_CONNECT)
        return call_handler(context, message->connect.type, message);
    int error = call_connect_handler(context, message->connect.subtype, message);
    struct _io_combine *part = (struct _io_combine *)(message + 1);
    bool is_combined = error == EOK && message->connect.subtype == _IO_CONNECT_COMBINE_CLOSE;
    return is_combined ? call_handler(context, part->type, part) : error;
}

int dispatch_handler(dispatch_context_t *whole)
{
    resmgr_context_t *context = &whole->resmgr;
    struct standin_binding *binding = context->extra;
    int result = handle(whole);
    if (result > 0 || result == _RESMGR_DEFAULT)
        MsgError(context->rcvid, result > 0 ? result : ENOSYS);
    else if (result != _RESMGR_NOREPLY)
        MsgReplyv(context->rcvid, context->status, context->iov, (size_t)-result);
    free(context->msg);
    pthread_mutex_lock(&lock);
    bool is_last = --binding->references == 0;
    pthread_mutex_unlock(&lock);
    /* With no lock: QNX's library unlocks through the OCB, which this handler frees. */
    if (is_last && binding->ocb)
        binding->attachment->calls->close_ocb(context, NULL, binding->ocb);
    if (is_last) {
        close(binding->socket);
        free(binding);
    }
    return 0;
}
