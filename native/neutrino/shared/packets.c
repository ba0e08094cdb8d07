/* Carries packets, and the data that is too long for one. */
#define _GNU_SOURCE
#include "protocol.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

struct piece {
    uint64_t offset, size;
};

union passed_file {
    struct cmsghdr header;
    char room[CMSG_SPACE(sizeof(int))];
};

socklen_t world_address(struct sockaddr_un *address, const char *name)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    int length = (int)strcspn(name, ":");
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "qnx-workbench/world/%.*s", length, name);
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

int world_connect(const char *name, const char *role)
{
    struct sockaddr_un address;
    char line[512];
    const char *colon = strchr(name, ':');
    snprintf(line, sizeof line, "%d %s %s", PROTOCOL_VERSION, colon ? colon + 1 : "-", role);
    socklen_t length = world_address(&address, name);
    int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&address, length) == 0 &&
                   send(fd, line, strlen(line), MSG_NOSIGNAL) > 0))
        return fd;
    int reason = errno;
    close(fd);
    errno = reason;
    return -1;
}

size_t parts_size(const iov_t *parts, size_t count)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++)
        if (__builtin_add_overflow(size, parts[i].iov_len, &size))
            return SIZE_MAX;
    return size;
}

int pieces_add(int *file, size_t offset, const void *data, size_t size)
{
    struct piece piece = {offset, size};
    iov_t both[] = {{&piece, sizeof piece}, {(void *)data, size}};
    if (*file < 0 && (*file = memfd_create("message", MFD_CLOEXEC)) < 0)
        return errno;
    ssize_t written = writev(*file, both, 2);
    return written < 0 ? errno : (size_t)written < sizeof piece + size ? EFAULT : 0;
}

/* The pieces of a long vector come in order, so the search for each one's part goes on from the last. */
int pieces_read(int file, const iov_t *parts, size_t count)
{
    struct piece piece;
    size_t part = 0, part_start = 0;
    for (off_t at = 0; pread(file, &piece, sizeof piece, at) == sizeof piece; at += (off_t)piece.size) {
        at += sizeof piece;
        if (piece.offset < part_start)
            part = part_start = 0;
        while (piece.size > 0 && part < count) {
            size_t skipped = piece.offset - part_start;
            if (skipped >= parts[part].iov_len) {
                part_start += parts[part++].iov_len;
                continue;
            }
            size_t size =
                parts[part].iov_len - skipped < piece.size ? parts[part].iov_len - skipped : piece.size;
            if (pread(file, (char *)parts[part].iov_base + skipped, size, at) != (ssize_t)size)
                return EFAULT;
            at += (off_t)size;
            piece.offset += size;
            piece.size -= size;
        }
    }
    return 0;
}

static int send_whole(int socket, const struct msghdr *message)
{
    while (sendmsg(socket, message, MSG_NOSIGNAL) < 0)
        if (errno != EINTR)
            return errno == EPIPE || errno == ECONNRESET ? ECONNABORTED : errno;
    return 0;
}

int packet_send_file(int socket, const struct packet *packet, int file)
{
    union passed_file passed;
    memset(&passed, 0, sizeof passed);
    passed.header.cmsg_len = CMSG_LEN(sizeof file);
    passed.header.cmsg_level = SOL_SOCKET;
    passed.header.cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(&passed.header), &file, sizeof file);
    iov_t head = {(void *)packet, sizeof *packet};
    struct msghdr message = {
        .msg_iov = &head, .msg_iovlen = 1, .msg_control = &passed, .msg_controllen = sizeof passed};
    return send_whole(socket, &message);
}

int packet_send(int socket, struct packet *packet, const iov_t *parts, size_t count)
{
    packet->size = parts_size(parts, count);
    if (packet->size > MAX_MESSAGE_BYTES)
        return EMSGSIZE;
    if (packet->size <= MAX_PACKET_BYTES && count <= MAX_PACKET_PARTS) {
        iov_t all[1 + MAX_PACKET_PARTS];
        all[0] = (iov_t){packet, sizeof *packet};
        for (size_t i = 0; i < count; i++)
            all[1 + i] = parts[i];
        return send_whole(socket, &(struct msghdr){.msg_iov = all, .msg_iovlen = 1 + count});
    }
    int file = -1, error = 0;
    for (size_t i = 0, offset = 0; i < count && !error; offset += parts[i++].iov_len)
        error = pieces_add(&file, offset, parts[i].iov_base, parts[i].iov_len);
    if (!error)
        error = packet_send_file(socket, packet, file);
    if (file >= 0)
        close(file);
    return error;
}

int packet_receive(int socket, struct packet *packet, const iov_t *parts, size_t count, int *file)
{
    union passed_file passed;
    iov_t all[1 + MAX_PACKET_PARTS];
    all[0] = (iov_t){packet, sizeof *packet};
    count = count > MAX_PACKET_PARTS ? 0 : count;
    for (size_t i = 0; i < count; i++)
        all[1 + i] = parts[i];
    struct msghdr message = {
        .msg_iov = all, .msg_iovlen = 1 + count, .msg_control = &passed, .msg_controllen = sizeof passed};
    ssize_t size;
    *file = -1;
    while ((size = recvmsg(socket, &message, MSG_CMSG_CLOEXEC)) < 0)
        if (errno != EINTR)
            return errno;
    if (message.msg_controllen >= CMSG_LEN(sizeof *file))
        memcpy(file, CMSG_DATA(&passed.header), sizeof *file);
    if (message.msg_flags & MSG_CTRUNC)
        return EMFILE;
    return (size_t)size < sizeof *packet ? ECONNABORTED : 0;
}
