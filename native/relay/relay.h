/* What the relay shares with the part that knows one system's debug servers. */
#ifndef RELAY_RELAY_H
#define RELAY_RELAY_H

#include "../runner/base/frames.h"

struct relay {
    /* The process that is debugged. */
    pid_t pid;
    /* A runner has lent it, and lets it go on once the debugger has left. */
    bool is_lent;
    /* gdbserver, pdebug, qconn or gdb. */
    const char *kind;
    /* The server's process, or 0 for one that ran before. */
    pid_t server;
    /* A socket to it, which is -1 once it has gone. */
    int socket;
};

/* In the server's process, before it starts. */
void server_prepare(const struct relay *relay);
/* Passes on the debugger's bytes. */
void server_send(struct relay *relay, const char *data, size_t size);
/* Notes the server's bytes. False if they are not for the debugger. */
bool server_receive(struct relay *relay, const char *data, size_t size);
/* Called while no bytes travel. False if the process was killed while it stood still. */
bool server_rest(struct relay *relay);
/* Leaves the process running as if nobody had debugged it. `has_detached` says that the debugger did so. */
void server_leave(struct relay *relay, bool has_detached);
/* Commands that only this system has. -1 if `argv[0]` is none of them. */
int system_command(char **argv);

/* Collects the server if it ends within the time. */
static inline bool server_ends_within(struct relay *relay, int64_t wait_ms)
{
    for (int64_t until = now_ms() + wait_ms; relay->server; sleep_us(1000))
        if (waitpid(relay->server, NULL, WNOHANG) != 0)
            relay->server = 0;
        else if (now_ms() >= until)
            return false;
    return true;
}

static inline void server_kill(struct relay *relay)
{
    if (relay->server)
        kill(relay->server, SIGKILL);
    server_ends_within(relay, 1000);
}

#endif
