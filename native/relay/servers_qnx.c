/* QNX's kernel keeps a debugger's breakpoints, and drops them with its descriptor. So nothing has to be taken
 * out of the process: it only must not be ended, or left stopped. */
#include "relay.h"

#define QUIT_MS 10000

void server_prepare(const struct relay *relay)
{
    (void)relay;
}

void server_send(struct relay *relay, const char *data, size_t size)
{
    write_all(relay->socket, data, size);
}

bool server_receive(struct relay *relay, const char *data, size_t size)
{
    (void)relay, (void)data, (void)size;
    return true;
}

bool server_rest(struct relay *relay)
{
    (void)relay;
    return true;
}

void server_leave(struct relay *relay, bool has_detached)
{
    bool is_gdb = strcmp(relay->kind, "gdb") == 0;
    /* What pdebug does to its process when its input ends is not documented, so it gets no say. */
    if (!has_detached && !is_gdb)
        server_kill(relay);
    /* gdb reads the end of its input, and detaches, only once the process has stopped. */
    if (!has_detached && relay->server)
        kill(relay->server, SIGINT);
    close_descriptor(&relay->socket);
    if (!server_ends_within(relay, has_detached ? 1000 : QUIT_MS))
        server_kill(relay);
    if (!has_detached)
        kill(relay->pid, SIGCONT);
}

int system_command(char **argv)
{
    (void)argv;
    return -1;
}
