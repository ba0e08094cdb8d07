/* What a client does with a resource manager's descriptor, beyond the calls that Linux passes on itself. */
#include "../kernel/calls.h"

#include <devctl.h>
#include <libgen.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#define MAX_CARRIED_BYTES ((IOCTL_SIZE_BITS >> 16) - sizeof(struct carried_devctl))

static void copy_parts(char *flat, const iov_t *parts, size_t count, bool gathers)
{
    for (size_t i = 0; i < count; flat += parts[i++].iov_len)
        if (parts[i].iov_len)
            memcpy(gathers ? flat : parts[i].iov_base, gathers ? parts[i].iov_base : flat, parts[i].iov_len);
}

/* An ioctl passes through the fault shim. What is too long for one goes as a message, and does not. */
static int carry(int fd, struct carried_devctl *carried, size_t size)
{
    if (size <= MAX_CARRIED_BYTES)
        return syscall(SYS_ioctl, fd, IOCTL_DEVCTL | (sizeof *carried + size) << 16, carried) < 0 ? errno
                                                                                                  : EOK;
    io_devctl_t header = {.i = {_IO_DEVCTL, sizeof header.i, carried->command, (uint32_t)size, 0}};
    iov_t send[] = {{&header, sizeof header}, {carried + 1, carried->sent}};
    iov_t reply[] = {{&header, sizeof header}, {carried + 1, carried->room}};
    if (MsgSendv(fd, send, 2, reply, 2) == -1)
        return errno == ENOSYS ? ENOTTY : errno;
    carried->result = header.o.ret_val;
    return EOK;
}

int devctlv(int fd, int command, size_t send_parts, size_t reply_parts, const iov_t *send, const iov_t *reply,
            int *result)
{
    size_t sent = parts_size(send, send_parts), room = parts_size(reply, reply_parts), size = max(sent, room);
    int saved = errno;
    struct carried_devctl *carried = size <= MAX_MESSAGE_BYTES ? malloc(sizeof *carried + size) : NULL;
    if (!carried)
        return errno = saved, ENOMEM;
    *carried = (struct carried_devctl){.command = command, .sent = (uint32_t)sent, .room = (uint32_t)room};
    /* What the driver does not write over stays as it was. */
    copy_parts((char *)(carried + 1), reply, reply_parts, true);
    copy_parts((char *)(carried + 1), send, send_parts, true);
    int error = carry(fd, carried, size);
    if (error == EOK) {
        copy_parts((char *)(carried + 1), reply, reply_parts, false);
        if (result)
            *result = carried->result;
    }
    free(carried);
    errno = saved;
    return error;
}

int devctl(int fd, int command, void *data, size_t size, int *result)
{
    iov_t part = {data, size};
    return devctlv(fd, command, data && command & DEVDIR_TO, data && command & DEVDIR_FROM, &part, &part,
                   result);
}

/* The command may have been made by QNX's macros or by Linux's, which differ in direction. So the data goes
 * both ways, and is stored only if the driver changed it. */
static int ioctl_as_devctl(int fd, int command, void *data)
{
    char copy[(IOCTL_SIZE_BITS >> 16) + 1];
    iov_t part = {copy, data && get_device_direction(command) ? (command & IOCTL_SIZE_BITS) >> 16 : 0};
    copy_parts(data, &part, 1, false);
    int result, error = devctlv(fd, command, 1, 1, &part, &part, &result);
    if (error)
        return (int)with_errno(-error);
    if (part.iov_len && memcmp(data, copy, part.iov_len) != 0)
        memcpy(data, copy, part.iov_len);
    return result;
}

#ifdef __GLIBC__
int neutrino_ioctl(int fd, unsigned long command, ...)
#else
int neutrino_ioctl(int fd, int command, ...)
#endif
{
    va_list rest;
    va_start(rest, command);
    void *data = va_arg(rest, void *);
    va_end(rest);
    bool is_for_linux =
        command == FIONBIO || command == FIOCLEX || command == FIONCLEX || !neutrino_open_number(fd);
    return is_for_linux ? ioctl(fd, command, data) : ioctl_as_devctl(fd, (int)command, data);
}

int ionotify(int fd, int action, int conditions, const struct sigevent *event)
{
    io_notify_t message = {
        .i = {.type = _IO_NOTIFY, .combine_len = sizeof message.i, .action = action, .flags = conditions}};
    if (event)
        message.i.event = *event;
    else
        SIGEV_NONE_INIT(&message.i.event);
    if (MsgSend(fd, &message.i, sizeof message.i, &message.o, sizeof message.o) == -1)
        return -1;
    return (int)message.o.flags;
}

static bool is_for_driver(long result, int fd)
{
    return result == -1 && errno == ESPIPE && neutrino_open_number(fd);
}

off_t neutrino_lseek(int fd, off_t offset, int whence)
{
    off_t result = lseek(fd, offset, whence);
    if (!is_for_driver(result, fd))
        return result;
    io_lseek_t message = {.i = {_IO_LSEEK, sizeof message.i, (short)whence, 0, (uint64_t)offset}};
    return MsgSend(fd, &message.i, sizeof message.i, &message.o, sizeof message.o) == -1 ? -1
                                                                                         : (off_t)message.o;
}

struct positioned {
    struct _io_read header;
    struct _xtype_offset position;
};

static struct positioned positioned(uint16_t type, size_t size, off_t offset)
{
    return (struct positioned){{type, sizeof(struct _io_read), (uint32_t)size, _IO_XTYPE_OFFSET, 0},
                               {offset}};
}

ssize_t neutrino_pread(int fd, void *data, size_t size, off_t offset)
{
    ssize_t result = pread(fd, data, size, offset);
    struct positioned message = positioned(_IO_READ, size, offset);
    return is_for_driver(result, fd) ? MsgSend(fd, &message, sizeof message, data, size) : result;
}

ssize_t neutrino_pwrite(int fd, const void *data, size_t size, off_t offset)
{
    ssize_t result = pwrite(fd, data, size, offset);
    struct positioned message = positioned(_IO_WRITE, size, offset);
    iov_t parts[] = {{&message, sizeof message}, {(void *)data, size}};
    return is_for_driver(result, fd) ? MsgSendv(fd, parts, 2, NO_PARTS) : result;
}

int waitfor(const char *path, int limit_ms, int period_ms)
{
    struct stat status;
    period_ms = period_ms > 0 ? period_ms : 100;
    for (int waited_ms = 0; stat(path, &status) < 0; waited_ms += period_ms) {
        if (waited_ms >= limit_ms)
            return -1;
        delay((unsigned)period_ms);
    }
    return 0;
}

int waitfor_attach(const char *path, int limit_ms)
{
    return waitfor(path, limit_ms < 0 ? INT_MAX / 2 : limit_ms, 5) < 0 ? ETIMEDOUT : EOK;
}
