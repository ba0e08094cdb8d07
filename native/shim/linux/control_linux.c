/* An abstract socket, which no kill can leave behind. It has no permissions, so both ends check the user. */
#include "backend_linux.h"

#include <sys/socket.h>
#include <sys/time.h>
#include <sys/un.h>

#include "../base/system.h"
#include "../engine/commands.h"

#define PATIENCE_S 10

static int open_socket(const char *name, struct sockaddr_un *address, socklen_t *length)
{
    *address = (struct sockaddr_un){.sun_family = AF_UNIX};
    snprintf(address->sun_path + 1, sizeof address->sun_path - 1, "qshim/%u/%.64s", geteuid(), name);
    *length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

/* The pid at the other end, or 0 when it is another user's. */
static pid_t admit(int connection)
{
    struct timeval patience = {.tv_sec = PATIENCE_S};
    struct ucred peer;
    socklen_t length = sizeof peer;
    setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    setsockopt(connection, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    bool known = getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &length) == 0;
    return known && peer.uid == geteuid() ? peer.pid : 0;
}

int control_listen(const char *name)
{
    struct sockaddr_un address;
    socklen_t length;
    int listener = open_socket(name, &address, &length);
    if (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 64) < 0)
        shim_die(STATUS_CANNOT_ATTACH,
                 "cannot take the name %s: %s. Stop that shim, or choose a name with -n.", name,
                 strerror(errno));
    return listener;
}

static void *accept_commands(void *listener)
{
    for (;;) {
        int connection = accept4((int)(intptr_t)listener, NULL, NULL, SOCK_CLOEXEC);
        if (connection < 0) {
            pause_for(100);
            continue;
        }
        if (admit(connection))
            commands_serve(connection, connection);
        close(connection);
    }
    return NULL;
}

void control_start(int listener)
{
    thread_start(accept_commands, (void *)(intptr_t)listener);
}

static int connect_to(const char *name, pid_t *pid)
{
    struct sockaddr_un address;
    socklen_t length;
    int connection = open_socket(name, &address, &length);
    if (connect(connection, (struct sockaddr *)&address, length) < 0 || !(*pid = admit(connection)))
        shim_die(STATUS_CANNOT_ATTACH, "no shim named %s is running for this user.", name);
    return connection;
}

pid_t control_pid_of(const char *name)
{
    pid_t pid;
    char reply;
    int connection = connect_to(name, &pid);
    /* It listens from the start, and answers once its mount is in place. */
    if (!write_whole(connection, "status\n", 7) || read(connection, &reply, 1) != 1)
        shim_die(STATUS_CANNOT_ATTACH, "the shim %s does not answer.", name);
    close(connection);
    return pid;
}

void backend_ask(const char *name, const struct bytes *command, struct bytes *reply)
{
    pid_t pid;
    int connection = connect_to(name, &pid);
    if (!write_whole(connection, command->data, command->length) || shutdown(connection, SHUT_WR) < 0 ||
        !bytes_read(reply, connection, 8 * MIB))
        shim_die(STATUS_CANNOT_ATTACH, "the shim %s does not answer: %s.", name, strerror(errno));
    close(connection);
}
