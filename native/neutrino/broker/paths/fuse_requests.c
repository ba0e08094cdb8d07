/* Turns a request of Linux into messages, one after another, and their replies into its own. */
#include "fuse.h"

#include <poll.h>

#include "../events.h"
#include "namespace.h"
#include "../threads.h"

enum { SET_MODE = 1, SET_UID = 2, SET_GID = 4, FREE_SPACE = 11 };
#define PASSED_OPEN_FLAGS (O_APPEND | O_NONBLOCK | O_SYNC | O_TRUNC)

struct wire_change {
    struct wire_setattr start;
    uint64_t unused[4];
    uint32_t nanoseconds[3], mode, padding, uid, gid;
};

static const struct {
    short events;
    int condition;
} CONDITIONS[] = {
    {POLLIN | POLLRDNORM, _NOTIFY_COND_INPUT},
    {POLLOUT | POLLWRNORM, _NOTIFY_COND_OUTPUT},
    {POLLPRI | POLLRDBAND, _NOTIFY_COND_OBAND},
};

static void on_outcome(void *request, const struct outcome *outcome);

static struct client *client_of(const struct open_file *file)
{
    return file ? connection_find(ANY_PROCESS, file->number)->client : NULL;
}

static void free_file(struct open_file *file)
{
    connection_detach(connection_find(ANY_PROCESS, file->number));
    free(file);
}

static void on_closed(void *file, const struct outcome *outcome)
{
    (void)outcome;
    free_file(file);
}

void open_file_release(struct open_file *file)
{
    struct _io_close close = {_IO_CLOSE, sizeof close};
    if (--file->users > 0)
        return;
    struct client *client = client_of(file);
    struct message *message = client ? message_create(sizeof close, 0) : NULL;
    list_remove(&file->link);
    if (!message) {
        free_file(file);
        return;
    }
    memcpy(message->data, &close, sizeof close);
    message->info.pid = file->pid;
    message->info.coid = file->number;
    message->info.priority = DEFAULT_PRIORITY;
    message->finish = on_closed;
    message->sender = file;
    message_send(message, client, unused_sender_number());
}

static void end(struct request *request, int error, const void *head, size_t head_size, const void *data,
                size_t size)
{
    /* After ENOSYS, Linux would never send such a request again. */
    if (error == ENOSYS && request->header.opcode != WIRE_READ && request->header.opcode != WIRE_WRITE)
        error = request->header.opcode == WIRE_IOCTL  ? ENOTTY
                : request->header.opcode == WIRE_OPEN ? ENXIO
                                                      : ENOTSUP;
    if (error || head || data)
        fuse_reply(request->mount, request->header.unique, error, head, head_size, data, size);
    if (request->file)
        open_file_release(request->file);
    list_remove(&request->link);
    alarm_cancel(&request->signal_alarm);
    alarm_cancel(&request->descriptor_alarm);
    free(request);
}

static void fail(struct request *request, int error)
{
    end(request, error, NULL, 0, NULL, 0);
}

void request_abandon(struct request *request, int error)
{
    message_abandon(request->message);
    fail(request, error);
}

static void send_step(struct request *request, const void *head, size_t head_size, const void *data,
                      size_t size, size_t room)
{
    struct client *client = client_of(request->file);
    struct message *message = client ? message_create(head_size + size, room) : NULL;
    if (!message) {
        fail(request, client ? ENOMEM : EBADF);
        return;
    }
    memcpy(message->data, head, head_size);
    if (size)
        memcpy(message->data + head_size, data, size);
    memcpy(&request->step, head, sizeof request->step);
    message->info.pid = request->pid;
    message->info.tid = request->tid;
    message->info.coid = request->file->number;
    message->info.priority = (int16_t)request->priority;
    message->timeout = request->timeout;
    message->finish = on_outcome;
    message->sender = request;
    message->call = request->call;
    request->message = message;
    message_send(message, client, unused_sender_number());
}

#define SEND(request, header, room) send_step(request, &(header), sizeof(header), NULL, 0, room)

/* Without _RESMGR_FLAG_SELF, a server's own opens pass it by. */
static struct attachment *next_server(const struct request *request)
{
    EACH(struct attachment, attachment, &request->mount->attachments)
        if (attachment->rank > request->tried_rank &&
            (attachment->channel->owner != request->pid || attachment->flags & _RESMGR_FLAG_SELF))
            return attachment;
    return NULL;
}

static void connect_to_next(struct request *request)
{
    const struct attachment *server = next_server(request);
    int number = server ? connection_attach(ANY_PROCESS, request->pid, 0, server->channel) : -ENOENT;
    if (number < 0) {
        fail(request, -number);
        return;
    }
    bool opens = request->header.opcode == WIRE_OPEN;
    uint32_t flags = opens ? *(const uint32_t *)request->body : 0;
    request->tried_rank = server->rank;
    request->file = allocate(sizeof *request->file);
    *request->file = (struct open_file){.mount = request->mount,
                                        .number = number,
                                        .users = 1,
                                        .pid = request->pid,
                                        .is_nonblocking = flags & O_NONBLOCK,
                                        .through_shim = (pid_t)request->header.tid != request->tid};
    struct _io_connect connect = {.type = _IO_CONNECT,
                                  .subtype = opens ? _IO_CONNECT_OPEN : _IO_CONNECT_COMBINE_CLOSE,
                                  .handle = (uint32_t)server->handle,
                                  .ioflag =
                                      opens ? ((flags & O_ACCMODE) + 1) | (flags & PASSED_OPEN_FLAGS) : 0,
                                  .path_len = 1};
    SEND(request, connect, 0);
}

static void transfer(struct request *request)
{
    const struct wire_transfer *wire = (const void *)request->body;
    struct open_file *file = request->file;
    bool writes = request->header.opcode == WIRE_WRITE, is_nonblocking = wire->file_flags & O_NONBLOCK;
    /* Linux keeps a seek to itself, and gives each read and write its offset. */
    if (file->is_seekable && file->offset != wire->offset && !(writes && wire->file_flags & O_APPEND)) {
        struct _io_lseek seek = {_IO_LSEEK, sizeof seek, SEEK_SET, 0, wire->offset};
        SEND(request, seek, sizeof(uint64_t));
        return;
    }
    uint32_t xtype = is_nonblocking         ? _IO_XFLAG_NONBLOCK
                     : file->is_nonblocking ? _IO_XFLAG_BLOCK
                                            : _IO_XTYPE_NONE;
    struct _io_read header = {writes ? _IO_WRITE : _IO_READ, sizeof header, wire->size, xtype, 0};
    file->is_nonblocking = is_nonblocking;
    send_step(request, &header, sizeof header, wire + 1, writes ? wire->size : 0, writes ? 0 : wire->size);
}

static void control(struct request *request)
{
    const struct wire_ioctl *wire = (const void *)request->body;
    const struct carried_devctl *carried = (const void *)(wire + 1);
    size_t size = wire->in_size - sizeof *carried;
    if (wire->cmd == IOCTL_IDENTIFY) {
        end(request, EOK, (int32_t[4]){0}, 4 * sizeof(int32_t), &request->file->number, sizeof(int));
    } else if ((wire->cmd & ~IOCTL_SIZE_BITS) != IOCTL_DEVCTL || wire->in_size < sizeof *carried ||
               carried->sent > size || carried->room > size) {
        fail(request, ENOTTY);
    } else {
        size_t used = strlen(request->call);
        snprintf(request->call + used, sizeof request->call - used, ", command 0x%08x",
                 (unsigned)carried->command);
        struct _io_devctl header = {_IO_DEVCTL, sizeof header, carried->command, (uint32_t)size, 0};
        send_step(request, &header, sizeof header, carried + 1, carried->sent, sizeof header + carried->room);
    }
}

static void ask_readiness(struct request *request)
{
    const struct wire_poll *wire = (const void *)request->body;
    bool arms = wire->flags & POLL_WANTS_NOTICE;
    struct _io_notify notify = {_IO_NOTIFY,
                                sizeof notify,
                                arms ? _NOTIFY_ACTION_POLLARM : _NOTIFY_ACTION_POLL,
                                0,
                                {.sigev_notify = EVENT_FOR_POLL}};
    notify.event.sigev_value.sival_int = request->file->number;
    for (size_t i = 0; i < sizeof CONDITIONS / sizeof *CONDITIONS; i++)
        notify.flags |= wire->events & (uint32_t)CONDITIONS[i].events ? CONDITIONS[i].condition : 0;
    if (arms)
        request->file->poll_handle = wire->kernel_handle;
    SEND(request, notify, sizeof(struct _io_notify_reply));
}

/* Makes the next change that is asked for, and asks for the status once none is left. */
static void change_or_stat(struct request *request)
{
    struct wire_change none = {0},
                       *change = request->header.opcode == WIRE_SETATTR ? (void *)request->body : &none;
    uint32_t asked = change->start.valid;
    if (asked & SET_MODE) {
        change->start.valid &= ~(uint32_t)SET_MODE;
        struct _io_chmod chmod = {_IO_CHMOD, sizeof chmod, change->mode & 07777};
        SEND(request, chmod, 0);
    } else if (asked & (SET_UID | SET_GID)) {
        change->start.valid &= ~(uint32_t)(SET_UID | SET_GID);
        struct _io_chown chown = {_IO_CHOWN, sizeof chown, asked & SET_GID ? (int)change->gid : -1,
                                  asked & SET_UID ? (int)change->uid : -1};
        SEND(request, chown, 0);
    } else if (asked & SET_SIZE) {
        change->start.valid &= ~(uint32_t)SET_SIZE;
        struct _io_space space = {_IO_SPACE, sizeof space, FREE_SPACE, SEEK_SET, change->start.size, 0};
        SEND(request, space, sizeof(uint64_t));
    } else {
        struct _io_stat stat = {_IO_STAT, sizeof stat, 0};
        SEND(request, stat, sizeof(struct stat));
    }
}

void request_begin(struct request *request)
{
    struct _io_sync sync = {_IO_SYNC, sizeof sync, O_SYNC};
    uint32_t opcode = request->header.opcode;
    if (opcode == WIRE_SETATTR &&
        !(((struct wire_setattr *)request->body)->valid & (SET_MODE_OR_OWNER | SET_SIZE)))
        fail(request, ENOTSUP);
    else if (!request->file)
        connect_to_next(request);
    else if (opcode == WIRE_READ || opcode == WIRE_WRITE)
        transfer(request);
    else if (opcode == WIRE_IOCTL)
        control(request);
    else if (opcode == WIRE_POLL)
        ask_readiness(request);
    else if (opcode == WIRE_FSYNC)
        SEND(request, sync, 0);
    else
        change_or_stat(request);
}

/* Puts a reply where a client's buffer would have got it. */
static void *flatten(const struct outcome *outcome, void *buffer, size_t size)
{
    if (outcome->pieces >= 0)
        pieces_read(outcome->pieces, &(iov_t){buffer, size}, 1);
    else if (outcome->size)
        memcpy(buffer, outcome->data, min(outcome->size, size));
    return buffer;
}

static void on_connected(struct request *request, const struct outcome *outcome)
{
    struct open_file *file = request->file;
    if (outcome->error) {
        request->file = NULL;
        free_file(file);
        if (outcome->error == ENOENT)
            connect_to_next(request);
        else
            fail(request, outcome->error);
    } else if (request->header.opcode != WIRE_OPEN) {
        change_or_stat(request);
    } else {
        file->is_seekable = outcome->status == OPENED_SEEKABLE;
        list_append(&open_files, &file->link);
        file->users++;
        /* Only a stream lets one thread write while another waits in read. */
        struct wire_opened opened = {
            (uint64_t)file->number,
            OPENED_DIRECT | OPENED_PARALLEL_WRITES | (file->is_seekable ? 0 : OPENED_STREAM), 0};
        if (!file->is_seekable)
            fuse_allow_parallel_writes(request->mount);
        end(request, EOK, &opened, sizeof opened, NULL, 0);
    }
}

static void on_transferred(struct request *request, const struct outcome *outcome)
{
    static char data[MAX_TRANSFER];
    const struct wire_transfer *wire = (const void *)request->body;
    uint32_t count[2] = {(uint32_t)min((uint64_t)outcome->status, wire->size), 0};
    request->file->offset = wire->offset + count[0];
    if (outcome->status < 0)
        fail(request, EIO);
    else if (request->header.opcode == WIRE_WRITE)
        end(request, EOK, count, sizeof count, NULL, 0);
    else
        end(request, EOK, flatten(outcome, memset(data, 0, count[0]), count[0]), count[0], NULL, 0);
}

static void on_controlled(struct request *request, const struct outcome *outcome)
{
    struct wire_ioctl *wire = (void *)request->body;
    struct carried_devctl *carried = (void *)(wire + 1), asked = *carried;
    struct _io_devctl_reply *reply =
        flatten(outcome, memset(carried, 0, sizeof *carried), sizeof *reply + asked.room);
    asked.result = reply->ret_val;
    memcpy(carried, &asked, sizeof asked);
    end(request, EOK, (int32_t[4]){0}, 4 * sizeof(int32_t), carried, wire->in_size);
}

/* A driver that cannot notify is always ready. */
static void on_polled(struct request *request, const struct outcome *outcome)
{
    struct _io_notify_reply reply = {0};
    uint32_t ready[2] = {outcome->error && outcome->error != ENOSYS ? POLLERR | POLLHUP : 0, 0};
    flatten(outcome, &reply, sizeof reply);
    if (outcome->error == ENOSYS)
        reply.flags = _NOTIFY_COND_INPUT | _NOTIFY_COND_OUTPUT;
    for (size_t i = 0; i < sizeof CONDITIONS / sizeof *CONDITIONS; i++)
        ready[0] |= reply.flags & (uint32_t)CONDITIONS[i].condition ? (uint32_t)CONDITIONS[i].events : 0;
    end(request, EOK, ready, sizeof ready, NULL, 0);
}

static void on_outcome(void *sender, const struct outcome *outcome)
{
    struct request *request = sender;
    struct stat status = {.st_mode = S_IFCHR | 0666};
    request->message = NULL;
    if (request->step == _IO_CONNECT) {
        on_connected(request, outcome);
    } else if (request->step == _IO_NOTIFY) {
        on_polled(request, outcome);
    } else if (request->step == _IO_STAT && (!outcome->error || outcome->error == ENOSYS)) {
        /* Linux's programs ask for a status where QNX's do not, so a driver with no handler gets one. */
        fuse_reply_attributes(request->mount, request->header.unique,
                              flatten(outcome, &status, sizeof status));
        end(request, EOK, NULL, 0, NULL, 0);
    } else if (outcome->error) {
        fail(request, outcome->error);
    } else if (request->step == _IO_LSEEK) {
        request->file->offset = ((const struct wire_transfer *)request->body)->offset;
        transfer(request);
    } else if (request->step == _IO_READ || request->step == _IO_WRITE) {
        on_transferred(request, outcome);
    } else if (request->step == _IO_DEVCTL) {
        on_controlled(request, outcome);
    } else if (request->step == _IO_SYNC) {
        end(request, EOK, "", 0, NULL, 0);
    } else {
        change_or_stat(request);
    }
}
