/* Finds what lies at the other end of a pipe, a local socket or a file lock that a thread waits on. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <poll.h>
#include <stdint.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

/* musl has no <linux/unix_diag.h>. Older headers lack the two calls, which have one number everywhere. */
enum { NETLINK_DIAGNOSIS = 4, ASK_BY_FAMILY = 20, IS_REQUEST = 1, SHOW_PEER = 4, PEER_ATTRIBUTE = 2 };
enum { PIDFD_OPEN = 434, PIDFD_GETFD = 438, MAX_POLLED = 8 };

struct netlink_header {
    uint32_t length;
    uint16_t type, flags;
    uint32_t sequence, port;
};

/* The inode of the socket that a local one is connected to, or 0. */
static uint32_t find_peer(uint32_t inode) {
    struct {
        struct netlink_header header;
        uint8_t family, unused[3];
        uint32_t states, inode, show, cookie[2];
    } request = {.header = {.length = sizeof request, .type = ASK_BY_FAMILY, .flags = IS_REQUEST},
                 .family = AF_UNIX,
                 .states = ~0u,
                 .inode = inode,
                 .show = SHOW_PEER,
                 .cookie = {~0u, ~0u}};
    struct {
        struct netlink_header header;
        uint32_t description[4];
        uint16_t length, attribute;
        uint32_t peer;
    } reply = {0};
    int kernel = socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_DIAGNOSIS);
    if (kernel < 0)
        return 0;
    if (send(kernel, &request, sizeof request, 0) > 0)
        recv(kernel, &reply, sizeof reply, 0);
    close(kernel);
    return reply.header.type == ASK_BY_FAMILY && reply.attribute == PEER_ATTRIBUTE ? reply.peer : 0;
}

/* A socket's time limit is an option, which only a copy of its descriptor can read. */
static void read_socket_limit(pid_t pid, int fd, bool writes, struct scan_wait *wait) {
    struct timeval limit;
    int process = (int)syscall(PIDFD_OPEN, pid, 0);
    int copy = process < 0 ? -1 : (int)syscall(PIDFD_GETFD, process, fd, 0);
    int option = writes ? SO_SNDTIMEO : SO_RCVTIMEO;
    if (copy >= 0 && !getsockopt(copy, SOL_SOCKET, option, &limit, &(socklen_t){sizeof limit}) &&
        (wait->timed = limit.tv_sec || limit.tv_usec))
        wait->seconds_left = (double)limit.tv_sec + (double)limit.tv_usec / 1e6;
    if (copy >= 0)
        close(copy);
    if (process >= 0)
        close(process);
}

enum channel { OTHER, PIPE, LOCAL_SOCKET, OTHER_SOCKET };

/* Adds the end whose holder can release a wait on `fd`, if there is such an end. */
static enum channel add_other_end(pid_t tid, int fd, bool writes, struct scan_wait *wait) {
    char name[32], path[64];
    unsigned inode;
    snprintf(name, sizeof name, "fd/%d", fd);
    scan_read_link(tid, name, path, sizeof path);
    size_t used = strlen(wait->awaits), room = sizeof wait->awaits - used;
    if (sscanf(path, "pipe:[%u]", &inode) == 1) {
        snprintf(wait->awaits + used, room, "%s pipe:[%u]%c", used ? "" : "ends", inode, writes ? 'r' : 'w');
        return PIPE;
    }
    if (sscanf(path, "socket:[%u]", &inode) != 1)
        return OTHER;
    if (!(inode = find_peer(inode)))
        return OTHER_SOCKET;
    snprintf(wait->awaits + used, room, "%s socket:[%u]", used ? "" : "ends", inode);
    return LOCAL_SOCKET;
}

void scan_describe_transfer(pid_t pid, pid_t tid, int fd, bool writes, struct scan_wait *wait) {
    enum channel channel = add_other_end(tid, fd, writes, wait);
    if (channel == PIPE)
        wait->timed = 0;
    else if (channel != OTHER)
        read_socket_limit(pid, fd, writes, wait);
}

void scan_describe_poll(pid_t tid, unsigned long long address, size_t count, struct scan_wait *wait) {
    struct pollfd polled[MAX_POLLED];
    size_t size = count * sizeof *polled;
    if (wait->timed || count > MAX_POLLED || scan_read_at(tid, "mem", address, polled, size) != (ssize_t)size)
        return;
    for (size_t i = 0; i < count; i++) {
        if (polled[i].fd < 0)
            continue;
        enum channel channel = add_other_end(tid, polled[i].fd, polled[i].events & POLLOUT, wait);
        if (channel != PIPE && channel != LOCAL_SOCKET) {
            *wait->awaits = '\0';
            return;
        }
    }
}

/* /proc/locks has "1: KIND ADVISORY WRITE pid device:inode" for a lock, then its waiters with "->". */
void scan_describe_file_lock(pid_t pid, pid_t tid, int fd, struct scan_wait *wait) {
    char line[256];
    struct stat file;
    snprintf(line, sizeof line, "/proc/%d/fd/%d", (int)tid, fd);
    FILE *locks = stat(line, &file) ? NULL : fopen("/proc/locks", "re");
    if (!locks)
        return;
    for (int holder = 0, locker; fgets(line, sizeof line, locks);) {
        unsigned long long inode;
        const char *arrow = strstr(line, "->");
        if (sscanf(arrow ? arrow : line, "%*s %*s %*s %*s %d %*x:%*x:%llu", &locker, &inode) != 2)
            continue;
        if (!arrow)
            holder = locker;
        else if (locker == pid && inode == file.st_ino && holder > 0)
            snprintf(wait->awaits, sizeof wait->awaits, "file_lock %d", holder);
    }
    fclose(locks);
}
