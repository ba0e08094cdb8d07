/* What the engine asks of QNX: calls to the real driver, and the state of a client's request. */
#include "backend_qnx.h"

#include <devctl.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <termios.h>

#include <sys/dcmd_all.h>
#include <sys/dcmd_chr.h>

const char BACKEND_OS[] = "qnx";

const struct attachment *attached;

static const struct {
    short event;
    int condition, index;
} CONDITIONS_OF_POLL[] = {
    {POLLRDNORM, _NOTIFY_COND_INPUT, IOFUNC_NOTIFY_INPUT},
    {POLLOUT, _NOTIFY_COND_OUTPUT, IOFUNC_NOTIFY_OUTPUT},
    {POLLRDBAND, _NOTIFY_COND_OBAND, IOFUNC_NOTIFY_OBAND},
};

#define NAMED(cmd) {(uint32_t)(cmd), #cmd}

static const struct {
    uint32_t cmd;
    const char *name;
} NAMES[] = {
    NAMED(DCMD_ALL_GETFLAGS),   NAMED(DCMD_ALL_SETFLAGS),   NAMED(DCMD_CHR_TCGETATTR),
    NAMED(DCMD_CHR_TCSETATTR),  NAMED(DCMD_CHR_TCSETATTRD), NAMED(DCMD_CHR_TCSETATTRF),
#ifdef DCMD_CHR_TCFLUSH
    NAMED(DCMD_CHR_TCFLUSH),
#endif
#ifdef DCMD_CHR_TCDRAIN
    NAMED(DCMD_CHR_TCDRAIN),
#endif
#ifdef DCMD_CHR_TCFLOW
    NAMED(DCMD_CHR_TCFLOW),
#endif
#ifdef DCMD_CHR_GETSIZE
    NAMED(DCMD_CHR_GETSIZE),
#endif
#ifdef DCMD_CHR_SETSIZE
    NAMED(DCMD_CHR_SETSIZE),
#endif
#ifdef DCMD_CHR_LINESTATUS
    NAMED(DCMD_CHR_LINESTATUS),
#endif
#ifdef DCMD_CHR_OSCHARS
    NAMED(DCMD_CHR_OSCHARS),
#endif
#ifdef DCMD_CHR_ISCHARS
    NAMED(DCMD_CHR_ISCHARS),
#endif
#ifdef DCMD_CHR_SERCTL
    NAMED(DCMD_CHR_SERCTL),
#endif
#ifdef DCMD_CHR_TTYINFO
    NAMED(DCMD_CHR_TTYINFO),
#endif
};

const struct command_name *name_of_devctl(uint32_t cmd)
{
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (NAMES[i].cmd == cmd)
            return command_named(NAMES[i].name, strlen(NAMES[i].name));
    return NULL;
}

static const char *real_path(void)
{
    return attached->copy ? attached->copy : attached->path;
}

int backend_open(const struct request *request)
{
    char parent[1024];
    struct stat folder;
    int fd = open(real_path(), request->open_flags | O_NOCTTY | O_CLOEXEC, request->created_mode);
    /* The shim may be root, and the client must be able to open its own file again. */
    if (fd >= 0 && request->open_flags & O_CREAT && geteuid() == 0) {
        snprintf(parent, sizeof parent, "%.*s/", (int)(strrchr(attached->path, '/') - attached->path),
                 attached->path);
        if (stat(parent, &folder) == 0 && fchown(fd, folder.st_uid, folder.st_gid) < 0)
            errno = EOK;
    }
    return fd;
}

bool backend_may_be_terminal(void)
{
    return false;
}

int backend_flush(const struct request *request)
{
    const io_sync_t *message = request->native;
    if (request->op == OP_CLOSE)
        return 0;
    return (message->i.flag & O_SYNC) == O_SYNC ? fsync(request->handle->fd) : fdatasync(request->handle->fd);
}

/* The shim's attachment outlasts the driver's. */
void backend_cover_again(void)
{
}

/* The client keeps its own time. Its timeouts show as further questions. */
int64_t backend_poll_timeout_ms(const struct request *request)
{
    (void)request;
    return 0;
}

/* QNX restarts no call, with or without the shim. */
void backend_note_interruption(const struct request *request)
{
    (void)request;
}

int backend_stat(struct stat *status)
{
    return stat(real_path(), status);
}

/* Forwards the message as it came. devctl() would send and fetch by the command's direction bits. */
int backend_devctl(struct request *request)
{
    io_devctl_t *header = request->native;
    iov_t sent[2], received[2];
    SETIOV(&sent[0], &header->i, sizeof header->i);
    SETIOV(&sent[1], (void *)request->in, request->in_length);
    SETIOV(&received[0], &header[1].o, sizeof header->o);
    SETIOV(&received[1], request->out, request->out_capacity);
    if (MsgSendv(request->handle->fd, sent, 2, received, 2) == -1)
        return -1;
    request->result = header[1].o.ret_val;
    request->out_length = request->out_capacity;
    return 0;
}

const char *backend_objection(const struct rule *rule)
{
    bool connects = rule->op == OP_OPEN || rule->op == OP_STAT || (rule->op == OP_ANY && !rule->has[IF_CMD]);
    if (connects && rule->action == DO_ERRNO && rule->amount == ENOENT)
        return "on QNX, ENOENT sends the client on to the driver; use ENXIO";
    return NULL;
}

bool wants_unblocking(int64_t id)
{
    struct _msg_info info;
    return MsgInfo(id, &info) != -1 && (info.flags & _NTO_MI_UNBLOCK_REQ);
}

bool backend_was_interrupted(const struct request *request)
{
    return wants_unblocking((int64_t)request->id);
}

/* A driver that ignores the unblock keeps the shim alive, and with it the client, which no signal frees. */
void backend_abandon(const struct request *request)
{
    MsgError((int64_t)request->id, EIO);
}

int conditions_of(short events)
{
    int conditions = 0;
    for (size_t i = 0; i < COUNT_OF(CONDITIONS_OF_POLL); i++)
        if (events & (CONDITIONS_OF_POLL[i].event | POLLERR | POLLHUP | POLLNVAL))
            conditions |= CONDITIONS_OF_POLL[i].condition;
    return conditions;
}

void backend_became_ready(struct handle *handle, short events)
{
    struct client *client = handle->native;
    iofunc_attr_lock(client->ocb.attr);
    for (size_t i = 0; i < COUNT_OF(CONDITIONS_OF_POLL); i++)
        if (conditions_of(events) & CONDITIONS_OF_POLL[i].condition)
            iofunc_notify_trigger(client->notify, 1, CONDITIONS_OF_POLL[i].index);
    iofunc_attr_unlock(client->ocb.attr);
}
