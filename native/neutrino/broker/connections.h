/* Who owns which channel, and who is connected to it. A function that can fail returns minus an errno
 * value. */
#ifndef BROKER_CONNECTIONS_H
#define BROKER_CONNECTIONS_H

#include "messages.h"

#define MAX_CHANNELS 4096
#define MAX_CONNECTIONS 16384
/* The holder of a connection that stands for an open file, which several processes may share. */
#define ANY_PROCESS 0

struct connection {
    struct link link;
    pid_t holder;
    int coid;
    /* Null once the channel has ended. */
    struct client *client;
};

int channel_create(pid_t owner, unsigned flags);
struct channel *channel_find(pid_t owner, int64_t chid);
void channel_destroy(struct channel *channel);

/* `coid` is a descriptor, or the lowest side channel to try. For ANY_PROCESS it is chosen here. Returns
 * it. */
int connection_attach(pid_t holder, pid_t client_pid, int coid, struct channel *channel);
struct connection *connection_find(pid_t holder, int64_t coid);
/* The holder's connection with the lowest number from `coid` on, or NULL. */
struct connection *connection_from(pid_t holder, int64_t coid);
/* The same as connection_find, for a program's coid, which may name an open file. */
struct connection *connection_named(pid_t holder, int64_t coid);
bool names_an_open(int64_t coid);
void connections_hand_over(pid_t from, pid_t to);
void connection_detach(struct connection *connection);
void connections_detach_all(pid_t holder);

struct client *client_find(pid_t server, int64_t scoid);
struct client *client_of_rcvid(pid_t server, int64_t rcvid);
/* As ConnectDetach of a scoid does. */
void client_destroy(struct client *client);

#endif
