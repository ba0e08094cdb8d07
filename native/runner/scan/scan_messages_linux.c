/* Asks a world's broker whether a thread waits in one of QNX's calls. native/neutrino/shared/protocol.h has
 * the words. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define WORLD_SETTING "QNX_WORKBENCH_WORLD="
enum { PATIENCE_MS = 100, MAX_ENVIRONMENT = 256 * 1024 };

/* The process that was last asked about, since its threads come one after another. */
static struct {
    pid_t pid;
    char name[65], secret[33];
} world;

void scan_forget_world(void) {
    world.pid = 0;
}

static bool find_world(pid_t pid, pid_t tid) {
    static char environment[MAX_ENVIRONMENT + 2];
    if (world.pid != pid) {
        ssize_t size = scan_read_at(tid, "environ", 0, environment + 1, MAX_ENVIRONMENT);
        environment[1 + (size > 0 ? size : 0)] = '\0';
        const char *found = memmem(environment, (size_t)(size + 1), "\0" WORLD_SETTING, sizeof WORLD_SETTING);
        world.pid = pid;
        if (!found || sscanf(found + sizeof WORLD_SETTING, "%64[^:]:%32s", world.name, world.secret) != 2)
            *world.name = '\0';
    }
    return *world.name;
}

static bool ask(pid_t tid, const char *path, char *answer, size_t size) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int length =
        snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "qnx-workbench/world/%s", world.name);
    struct pollfd broker = {socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0), POLLIN, 0};
    snprintf(answer, size, "1 %s state %d %s", world.secret, (int)tid, path);
    ssize_t heard = -1;
    if (connect(broker.fd, (struct sockaddr *)&address,
                (socklen_t)(sizeof address.sun_family + 1 + (size_t)length)) == 0 &&
        send(broker.fd, answer, strlen(answer), MSG_NOSIGNAL) > 0 && poll(&broker, 1, PATIENCE_MS) > 0)
        heard = recv(broker.fd, answer, size - 1, 0);
    close(broker.fd);
    /* A broker that does not answer is not asked about the process's other threads. */
    if (heard <= 0)
        *world.name = '\0';
    answer[heard > 0 ? heard : 0] = '\0';
    return heard > 0;
}

void scan_describe_message(pid_t pid, pid_t tid, const char *path, struct scan_wait *wait) {
    static const char *const STATES[] = {"SEND", "REPLY", "RECEIVE"};
    char answer[512], state[16];
    int peer, text;
    double seconds_left;
    if (!find_world(pid, tid) || !ask(tid, path, answer, sizeof answer) ||
        sscanf(answer, "%15s %d %lf %n", state, &peer, &seconds_left, &text) != 3)
        return;
    for (size_t i = 0; i < sizeof STATES / sizeof *STATES; i++)
        if (strcmp(state, STATES[i]) == 0) {
            *wait = (struct scan_wait){.state = STATES[i],
                                       .owner_pid = peer,
                                       .timed = seconds_left >= 0,
                                       .seconds_left = seconds_left};
            snprintf(wait->blocked_on, sizeof wait->blocked_on, "%s", answer + text);
        }
}
