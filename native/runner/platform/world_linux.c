#include "world_linux.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "../scan/scan_linux.h"

#define MEMBER_VARIABLE "QNX_WORKBENCH_WORLD_MEMBER"
#define PATIENCE_MS 5000

static int member = -1;

void world_hold(void)
{
    const char *number = getenv(MEMBER_VARIABLE);
    member = number ? atoi(number) : -1;
    fcntl(member, F_SETFD, FD_CLOEXEC);
    unsetenv(MEMBER_VARIABLE);
}

bool world_holds_thread(pid_t pid, pid_t tid, long call)
{
    struct scan_wait wait;
    /* MsgSend waits in ppoll, which a pause does not disturb. */
    if (call == SYS_futex || call == SYS_ppoll)
        return false;
    scan_forget_world();
    scan_describe_wait(pid, tid, &wait);
    return wait.owner_pid && !wait.owner_tid;
}

void world_leave(struct buffer *fields)
{
    char lines[4096];
    ssize_t size = -1;
    if (member == -1)
        return;
    struct pollfd answer = {.fd = member, .events = POLLIN};
    if (send(member, "?", 1, MSG_NOSIGNAL) == 1) {
        while (poll(&answer, 1, PATIENCE_MS) == -1 && errno == EINTR)
            continue;
        size = recv(member, lines, sizeof lines - 1, MSG_DONTWAIT);
    }
    if (size <= 0)
        field_add(fields, "broker_lost", "1");
    lines[size > 0 ? size : 0] = '\0';
    for (char *line = strtok(lines, "\n"); line; line = strtok(NULL, "\n"))
        field_add(fields, "in_flight", "%s", line);
    /* The keeper and a follower hold the socket too. */
    shutdown(member, SHUT_RDWR);
}
