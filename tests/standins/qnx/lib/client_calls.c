/* The calls of QNX's libc that become messages. Any other descriptor or path is Linux's. */
#include "messages.h"

#include <devctl.h>
#include <poll.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "dumper_hooks.h"

/* glibc's other names for the calls that are replaced here. */
extern ssize_t __read(int, void *, size_t), __write(int, const void *, size_t);
extern int __poll(struct pollfd *, nfds_t, int), __close(int);

static bool is_connection(int fd)
{
    struct sockaddr_un peer = {0};
    socklen_t length = sizeof peer;
    int error = errno;
    bool found = PATHSPACE && getpeername(fd, (struct sockaddr *)&peer, &length) == 0 &&
                 strncmp(peer.sun_path, PATHSPACE, strlen(PATHSPACE)) == 0;
    errno = error;
    return found;
}

static size_t total(const iov_t *parts, size_t count)
{
    return count ? parts->iov_len + total(parts + 1, count - 1) : 0;
}

static int open_line(int coid)
{
    int pair[2];
    union passed_descriptor control = {.header = {CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct iovec byte = {"m", 1};
    struct msghdr message = {
        .msg_iov = &byte, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair) < 0)
        return -1;
    memcpy(CMSG_DATA(&control.header), &pair[1], sizeof(int));
    bool sent = sendmsg(coid, &message, MSG_NOSIGNAL) == 1;
    __close(pair[1]);
    if (!sent)
        __close(pair[0]);
    errno = EBADF;
    return sent ? pair[0] : -1;
}

static long converse(int line, const iov_t *sent, size_t sent_parts, const iov_t *reply, size_t reply_parts)
{
    struct envelope envelope = {getpid(), total(sent, sent_parts), total(reply, reply_parts)};
    struct answer answer;
    transfer_all(line, &envelope, sizeof envelope, true);
    for (size_t i = 0; i < sent_parts; i++)
        transfer_all(line, sent[i].iov_base, sent[i].iov_len, true);
    while (__poll(&(struct pollfd){line, POLLIN, 0}, 1, -1) < 0)
        send(line, "u", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (!transfer_all(line, &answer, sizeof answer, false))
        answer = (struct answer){.error = ESRCH};
    for (size_t i = 0; i < reply_parts; i++) {
        size_t length = answer.length < reply[i].iov_len ? answer.length : reply[i].iov_len;
        transfer_all(line, reply[i].iov_base, length, false);
        answer.length -= length;
    }
    errno = answer.error;
    return answer.error ? -1 : answer.status;
}

long MsgSendv(int coid, const iov_t *sent, size_t sent_parts, const iov_t *reply, size_t reply_parts)
{
    int line = open_line(coid);
    if (line < 0)
        return -1;
    long status = converse(line, sent, sent_parts, reply, reply_parts);
    __close(line);
    return status;
}

int standin_connect(const char *path, int subtype, unsigned ioflag, iov_t part, iov_t reply, long *status)
{
    io_open_t message = {.connect = {.type = _IO_CONNECT, .subtype = subtype, .ioflag = ioflag}};
    int last_error = ENOENT;
    for (int rank = 0; PATHSPACE && rank < 2; rank++) {
        struct sockaddr_un address = address_of(path, rank);
        int fd = socket(AF_UNIX, SOCK_SEQPACKET | (ioflag & O_CLOEXEC ? SOCK_CLOEXEC : 0), 0);
        bool reached = connect(fd, (struct sockaddr *)&address, sizeof address) == 0;
        if (reached &&
            (*status = MsgSendv(fd, (iov_t[]){{&message, sizeof message}, part}, 2, &reply, 1)) != -1)
            return fd;
        int error = reached ? errno : ENOENT;
        __close(fd);
        if ((errno = error) != ENOENT && (last_error = error) != ENOSYS)
            return -1;
    }
    errno = last_error;
    return -1;
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    if (standin_dumper_open && strcmp(path, "/proc/dumper") == 0)
        return standin_dumper_open(flags);
    /* The access bits of a message are one more than open's. */
    int fd = standin_connect(path, _IO_CONNECT_OPEN, (unsigned)flags + 1, (iov_t){0}, (iov_t){0}, &(long){0});
    return fd >= 0 || errno != ENOENT ? fd : openat(AT_FDCWD, path, flags, mode);
}

int stat(const char *path, struct stat *status)
{
    struct _io_stat message = {.type = _IO_STAT};
    int fd = standin_connect(path, _IO_CONNECT_COMBINE_CLOSE, 0, (iov_t){&message, sizeof message},
                             (iov_t){status, sizeof *status}, &(long){0});
    return fd >= 0 ? __close(fd) : errno == ENOENT ? fstatat(AT_FDCWD, path, status, 0) : -1;
}

int fstat(int fd, struct stat *status)
{
    io_stat_t message = {.i.type = _IO_STAT};
    if (!is_connection(fd))
        return fstatat(fd, "", status, AT_EMPTY_PATH);
    return (int)MsgSendv(fd, &(iov_t){&message, sizeof message.i}, 1, &(iov_t){status, sizeof *status}, 1);
}

ssize_t read(int fd, void *data, size_t length)
{
    io_read_t message = {.i = {.type = _IO_READ, .nbytes = (uint32_t)length}};
    if (!is_connection(fd))
        return __read(fd, data, length);
    return MsgSendv(fd, &(iov_t){&message, sizeof message}, 1, &(iov_t){data, length}, 1);
}

ssize_t write(int fd, const void *data, size_t length)
{
    io_write_t message = {.i = {.type = _IO_WRITE, .nbytes = (uint32_t)length}};
    if (!is_connection(fd))
        return __write(fd, data, length);
    return MsgSendv(fd, (iov_t[]){{&message, sizeof message}, {(void *)data, length}}, 2, NULL, 0);
}

/* The descriptor is gone whatever the server answers, and a server that has died does not matter. */
int close(int fd)
{
    struct _io_combine message = {.type = _IO_CLOSE};
    int error =
        is_connection(fd) && MsgSendv(fd, &(iov_t){&message, sizeof message}, 1, NULL, 0) == -1 ? errno : 0;
    if (__close(fd) < 0)
        return -1;
    if (!error || error == EBADF || error == ESRCH)
        return 0;
    errno = error;
    return -1;
}

off_t lseek(int fd, off_t offset, int whence)
{
    io_lseek_t message = {.i = {.type = _IO_LSEEK, .whence = (int16_t)whence, .offset = offset}};
    if (!is_connection(fd))
        return syscall(SYS_lseek, fd, offset, whence);
    long status =
        MsgSendv(fd, &(iov_t){&message, sizeof message.i}, 1, &(iov_t){&message.o, sizeof message.o}, 1);
    return status == -1 ? -1 : (off_t)message.o;
}

static int send_sync(int fd, unsigned flag)
{
    io_sync_t message = {.i = {.type = _IO_SYNC, .flag = flag}};
    return (int)MsgSendv(fd, &(iov_t){&message, sizeof message}, 1, NULL, 0);
}

int fsync(int fd)
{
    return is_connection(fd) ? send_sync(fd, O_SYNC) : (int)syscall(SYS_fsync, fd);
}

int fdatasync(int fd)
{
    return is_connection(fd) ? send_sync(fd, O_DSYNC) : (int)syscall(SYS_fdatasync, fd);
}

int ftruncate(int fd, off_t length)
{
    io_space_t message = {.i = {.type = _IO_SPACE, .whence = SEEK_SET, .start = (uint64_t)length}};
    if (!is_connection(fd))
        return (int)syscall(SYS_ftruncate, fd, length);
    return (int)MsgSendv(fd, &(iov_t){&message, sizeof message.i}, 1, NULL, 0);
}

long pathconf(const char *path, int name)
{
    io_pathconf_t message = {.i = {.type = _IO_PATHCONF, .name = (short)name}};
    long value = -1;
    int before = errno;
    int fd = standin_connect(path, _IO_CONNECT_COMBINE_CLOSE, 0, (iov_t){&message, sizeof message},
                             (iov_t){0}, &value);
    if (fd < 0 && (errno != ENOENT || (fd = openat(AT_FDCWD, path, O_PATH)) < 0))
        return -1;
    errno = before;
    value = is_connection(fd) ? value : fpathconf(fd, name);
    __close(fd);
    return value;
}

int devctl(int fd, int dcmd, void *data, size_t nbytes, int *info)
{
    io_devctl_t message = {.i = {.type = _IO_DEVCTL, .dcmd = dcmd, .nbytes = (uint32_t)nbytes}};
    iov_t parts[] = {{&message, sizeof message}, {data, nbytes}};
    if (!is_connection(fd))
        return standin_dumper_devctl ? standin_dumper_devctl(fd, dcmd, data, nbytes) : ENOTTY;
    if (MsgSendv(fd, parts, dcmd & DEVDIR_TO ? 2 : 1, parts, dcmd & DEVDIR_FROM ? 2 : 1) == -1)
        return errno == ENOSYS ? ENOTTY : errno;
    if (info)
        *info = message.o.ret_val;
    return EOK;
}

/* The events that are ready. Otherwise `line` becomes readable once one is. */
static short arm(const struct pollfd *entry, int *line)
{
    short input = entry->events & (POLLIN | POLLRDNORM), output = entry->events & POLLOUT;
    io_notify_t message = {.i = {.type = _IO_NOTIFY}};
    message.i.flags = (input ? _NOTIFY_COND_INPUT : 0) | (output ? _NOTIFY_COND_OUTPUT : 0);
    if ((*line = open_line(entry->fd)) < 0)
        return POLLERR;
    if (converse(*line, &(iov_t){&message, sizeof message}, 1, &(iov_t){&message, sizeof message}, 1) == -1)
        return errno == ENOSYS ? input | output : POLLERR;
    return (message.o.flags & _NOTIFY_COND_INPUT ? input : 0) |
           (message.o.flags & _NOTIFY_COND_OUTPUT ? output : 0);
}

int poll(struct pollfd *entries, nfds_t count, int timeout)
{
    struct pollfd waits[count + 1];
    bool is_ours[count + 1];
    for (nfds_t i = 0; i < count; i++) {
        waits[i] = entries[i];
        if ((is_ours[i] = is_connection(entries[i].fd))) {
            waits[i].events = arm(&entries[i], &waits[i].fd) ? POLLOUT : POLLIN;
            timeout = waits[i].events == POLLOUT ? 0 : timeout;
        }
    }
    int ready = __poll(waits, count, timeout), error = errno, found = 0;
    for (nfds_t i = 0; i < count; i++) {
        entries[i].revents = waits[i].revents;
        if (is_ours[i]) {
            __close(waits[i].fd);
            entries[i].revents = arm(&entries[i], &waits[i].fd);
            __close(waits[i].fd);
        }
        found += entries[i].revents != 0;
    }
    errno = error;
    return ready < 0 ? -1 : found;
}
