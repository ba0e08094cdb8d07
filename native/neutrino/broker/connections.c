#include "connections.h"

#define SCOIDS (1 << SCOID_BITS)
/* Opens have numbers above any descriptor, so that a server's table of clients cannot confuse the two. */
#define FIRST_OPEN 0x100000

static struct link clients = EMPTY_LIST(clients), connections = EMPTY_LIST(connections);
static struct client *by_index[SCOIDS];
static size_t channel_count, connection_count;

struct channel *channel_find(pid_t owner, int64_t chid)
{
    EACH(struct channel, channel, &channels)
        if (channel->owner == owner && channel->chid == chid)
            return channel;
    return NULL;
}

int channel_create(pid_t owner, unsigned flags)
{
    if (channel_count == MAX_CHANNELS)
        return -EAGAIN;
    struct channel *channel = allocate(sizeof *channel);
    *channel = (struct channel){.queue = EMPTY_LIST(channel->queue),
                                .receivers = EMPTY_LIST(channel->receivers),
                                .owner = owner,
                                .chid = 1,
                                .flags = flags};
    while (channel_find(owner, channel->chid))
        channel->chid++;
    list_append(&channels, &channel->link);
    channel_count++;
    return channel->chid;
}

static void report_dead_connection(const struct connection *connection)
{
    EACH(struct channel, channel, &channels)
        if (channel->owner == connection->holder && channel->flags & _NTO_CHF_COID_DISCONNECT) {
            pulse_send(channel, -1, DEFAULT_PRIORITY, _PULSE_CODE_COIDDEATH, connection->coid);
            return;
        }
}

static void cut_connections(const struct client *client)
{
    EACH(struct connection, connection, &connections)
        if (connection->client == client) {
            connection->client = NULL;
            report_dead_connection(connection);
        }
}

static struct message *any_message_of(const struct client *client)
{
    EACH(struct message, message, &messages_in_flight)
        if (message->client == client)
            return message;
    return NULL;
}

static void free_client(struct client *client)
{
    by_index[client->scoid - FIRST_SCOID] = NULL;
    list_remove(&client->link);
    free(client);
}

void client_destroy(struct client *client)
{
    cut_connections(client);
    for (struct message *message; (message = any_message_of(client));)
        message_fail(message, ESRCH);
    free_client(client);
}

void channel_destroy(struct channel *channel)
{
    list_remove(&channel->link);
    channel_count--;
    EACH(struct client, client, &clients)
        if (client->channel == channel)
            cut_connections(client);
    channel_empty(channel);
    EACH(struct client, client, &clients)
        if (client->channel == channel)
            free_client(client);
    free(channel);
}

/* Scoids are used in turn, so that a stale rcvid does not soon name another client. */
static struct client *client_for(pid_t pid, struct channel *channel)
{
    static int last_index;
    EACH(struct client, client, &clients)
        if (client->pid == pid && client->channel == channel && client->connection_count > 0)
            return client;
    for (int tried = 0; tried < SCOIDS; tried++) {
        if (by_index[last_index = (last_index + 1) % SCOIDS])
            continue;
        struct client *client = by_index[last_index] = allocate(sizeof *client);
        *client = (struct client){.scoid = FIRST_SCOID + last_index, .pid = pid, .channel = channel};
        list_append(&clients, &client->link);
        return client;
    }
    return NULL;
}

struct client *client_find(pid_t server, int64_t scoid)
{
    struct client *client =
        scoid >= FIRST_SCOID && scoid < FIRST_SCOID + SCOIDS ? by_index[scoid - FIRST_SCOID] : NULL;
    return client && client->channel->owner == server ? client : NULL;
}

struct client *client_of_rcvid(pid_t server, int64_t rcvid)
{
    return rcvid >= SCOIDS && rcvid <= INT32_MAX ? client_find(server, FIRST_SCOID + rcvid % SCOIDS) : NULL;
}

struct connection *connection_from(pid_t holder, int64_t coid)
{
    EACH(struct connection, connection, &connections)
        if (connection->holder == holder && connection->coid >= coid)
            return connection;
    return NULL;
}

struct connection *connection_find(pid_t holder, int64_t coid)
{
    struct connection *connection = connection_from(holder, coid);
    return connection && connection->coid == coid ? connection : NULL;
}

bool names_an_open(int64_t coid)
{
    return coid < OPENS + _NTO_SIDE_CHANNEL;
}

struct connection *connection_named(pid_t holder, int64_t coid)
{
    return names_an_open(coid) ? connection_find(ANY_PROCESS, coid - OPENS) : connection_find(holder, coid);
}

/* The list is in the order of coids. */
int connection_attach(pid_t holder, pid_t client_pid, int coid, struct channel *channel)
{
    static unsigned opens;
    if (channel->flags & _NTO_CHF_PRIVATE && channel->owner != client_pid)
        return -EPERM;
    if (holder == ANY_PROCESS)
        coid = FIRST_OPEN + (int)(opens++ % (_NTO_SIDE_CHANNEL / 2));
    else if (coid < _NTO_SIDE_CHANNEL && connection_find(holder, coid))
        connection_detach(connection_find(holder, coid)); /* The program closed that descriptor. */
    else if (coid == _NTO_SIDE_CHANNEL)
        coid++; /* On QNX the first leads to the process manager. */
    struct link *place = &connections;
    EACH(struct connection, other, &connections)
        if (other->coid <= coid) {
            coid += other->holder == holder && other->coid == coid;
            place = &other->link;
        }
    struct client *client =
        connection_count < MAX_CONNECTIONS && coid < FIRST_SCOID ? client_for(client_pid, channel) : NULL;
    if (!client)
        return -EAGAIN;
    struct connection *connection = allocate(sizeof *connection);
    *connection = (struct connection){.holder = holder, .coid = coid, .client = client};
    list_insert_after(place, &connection->link);
    client->connection_count++;
    connection_count++;
    return coid;
}

void connection_detach(struct connection *connection)
{
    struct client *client = connection->client;
    list_remove(&connection->link);
    connection_count--;
    free(connection);
    if (!client || --client->connection_count > 0)
        return;
    if (client->channel->flags & _NTO_CHF_DISCONNECT)
        pulse_send(client->channel, client->scoid, DEFAULT_PRIORITY, _PULSE_CODE_DISCONNECT, 0);
    else
        client_destroy(client);
}

void connections_detach_all(pid_t holder)
{
    for (struct connection *connection; (connection = connection_from(holder, 0));)
        connection_detach(connection);
}

void connections_hand_over(pid_t from, pid_t to)
{
    EACH(struct channel, channel, &channels)
        channel->owner = channel->owner == from ? to : channel->owner;
    EACH(struct client, client, &clients)
        client->pid = client->pid == from ? to : client->pid;
    EACH(struct connection, connection, &connections)
        connection->holder = connection->holder == from ? to : connection->holder;
}
