#include "calls.h"

#include "events.h"
#include "names.h"
#include "paths/fuse.h"
#include "paths/namespace.h"
#include "processes.h"

/* What a call that waits returns. Its answer comes from elsewhere. */
#define ANSWERED_LATER INT64_MIN

/* One call. `packet` is reused for the answer, and `answer` is its data. */
struct call {
    struct thread *thread;
    struct packet packet;
    char *data;
    size_t size;
    struct timeout timeout;
    iov_t answer;
};

static void answer(struct thread *thread, struct packet packet, const void *data, size_t size, int pieces)
{
    int own = -1, socket = thread->source.fd, error = EOK;
    if (pieces < 0 && size > 0 && thread->answer_in_file)
        error = pieces_add(&own, 0, data, size);
    if (!error)
        error = max(pieces, own) >= 0 ? packet_send_file(socket, &packet, max(pieces, own))
                                      : packet_send(socket, &packet, &(iov_t){(void *)data, size}, 1);
    if (error)
        packet_send(socket, &(struct packet){.error = ENOMEM}, NULL, 0);
    if (own >= 0)
        close(own);
}

static void on_outcome(void *sender, const struct outcome *outcome)
{
    struct thread *thread = sender;
    thread->sending = NULL;
    answer(thread, (struct packet){.error = outcome->error, .value = outcome->status}, outcome->data,
           outcome->size, outcome->pieces);
}

/* The answer's priority is the one that the receiver passes on, as a server on QNX runs at its client's. */
static void on_received(struct receiver *receiver, struct message *message, const struct entry *pulse,
                        int error)
{
    struct thread *thread = HOLDER(receiver, struct thread, receiver);
    struct packet packet = {.error = pulse && thread->room < sizeof pulse->pulse ? EFAULT : error};
    if (packet.error) {
        answer(thread, packet, NULL, 0, -1);
        return;
    }
    if (!(receiver->channel->flags & _NTO_CHF_FIXED_PRIORITY))
        thread->priority = packet.priority = (int16_t)(pulse ? pulse : &message->entry)->priority;
    if (pulse) {
        thread->taken_chid = receiver->channel->chid;
        thread->taken_pulse = *pulse;
        answer(thread, packet, &pulse->pulse, sizeof pulse->pulse, -1);
        return;
    }
    message->info.msglen = (int64_t)min((size_t)message->info.srcmsglen, thread->room);
    packet.value = thread->taken_rcvid = message->rcvid;
    packet.info = message->info;
    answer(thread, packet, message->data, (size_t)message->info.msglen, -1);
}

static struct client *client_behind(const struct call *call)
{
    struct connection *connection = connection_named(call->thread->pid, call->packet.id);
    return connection ? connection->client : NULL;
}

static int64_t send_message(struct call *call)
{
    struct thread *thread = call->thread;
    const struct connection *connection = connection_named(thread->pid, call->packet.id);
    struct client *client = connection ? connection->client : NULL;
    struct message *message = client ? message_create(call->size, call->packet.room) : NULL;
    if (!message)
        return client ? -ENOMEM : -EBADF;
    memcpy(message->data, call->data, call->size);
    message->info.pid = thread->pid;
    message->info.tid = thread->tid;
    message->info.coid = connection->coid;
    message->info.priority = call->packet.priority;
    message->timeout = call->timeout;
    message->finish = on_outcome;
    message->sender = thread;
    thread->sending = message;
    message_send(message, client, thread->number);
    return ANSWERED_LATER;
}

static int64_t receive(struct call *call)
{
    struct channel *channel = channel_find(call->thread->pid, call->packet.id);
    if (!channel)
        return -ESRCH;
    call->thread->receiver.pulses_only = call->packet.code;
    receiver_wait(&call->thread->receiver, channel, &call->timeout);
    return ANSWERED_LATER;
}

static int64_t interrupt(struct thread *thread)
{
    if (thread->sending) {
        message_unblock(thread->sending, EINTR);
    } else if (thread->receiver.link.next) {
        receiver_leave(&thread->receiver);
        on_received(&thread->receiver, NULL, NULL, EINTR);
    }
    return ANSWERED_LATER;
}

static int64_t give_up(struct thread *thread)
{
    struct message *message = message_find(thread->pid, thread->taken_rcvid);
    struct channel *channel = channel_find(thread->pid, thread->taken_chid);
    const struct entry *taken = &thread->taken_pulse;
    receiver_leave(&thread->receiver);
    if (message)
        message_fail(message, ERESTART);
    if (channel)
        pulse_send(channel, taken->pulse.scoid, taken->priority, taken->pulse.code,
                   taken->pulse.value.sival_long);
    return ANSWERED_LATER;
}

static int64_t act_on_message(struct call *call)
{
    struct packet *packet = &call->packet;
    struct message *message = message_find(call->thread->pid, packet->id);
    if (!message)
        return -ESRCH;
    size_t size = call->size, length = (size_t)message->info.srcmsglen, offset = min(packet->offset, length);
    int error;
    switch (packet->operation) {
    case REPLY:
        message_reply(message, packet->value, call->data, size);
        return 0;
    case FAIL:
        message_fail(message, packet->code);
        return 0;
    case READ:
        call->answer = (iov_t){message->data + offset, min(length - offset, packet->room)};
        return (int64_t)call->answer.iov_len;
    case WRITE:
        error = message_write(message, packet->offset, call->data, &size);
        return error ? -error : (int64_t)size;
    }
    packet->info = message->info;
    return 0;
}

static int64_t act_on_event(struct call *call)
{
    struct thread *thread = call->thread;
    struct packet *packet = &call->packet;
    struct sigevent event;
    if (call->size != sizeof event)
        return -EINVAL;
    memcpy(&event, call->data, sizeof event);
    if (packet->operation == CREATE_TIMER)
        return timer_add(thread->pid, thread->tid, packet->priority, (clockid_t)packet->id, event);
    if (packet->operation == REGISTER_EVENT) {
        const struct client *client = client_behind(call);
        return client || packet->id == -1
                   ? event_register(thread->pid, client ? client->channel->owner : 0, &event)
                   : -EBADF;
    }
    pid_t tid = 0;
    EACH(struct thread, sender, &threads)
        tid = sender->number == packet->id >> SCOID_BITS ? sender->tid : tid;
    const struct client *client = client_of_rcvid(thread->pid, packet->id);
    return client ? event_deliver(thread->pid, client, tid, event, packet->code) : -ESRCH;
}

static int64_t set_timer(struct call *call)
{
    static struct _itimer left;
    call->answer = (iov_t){&left, sizeof left};
    return timer_set(call->thread->pid, call->packet.id, call->packet.code,
                     call->size == sizeof left ? (void *)call->data : NULL, &left);
}

static int64_t detach(pid_t pid, int64_t coid)
{
    struct connection *connection = connection_find(pid, coid);
    struct client *client = client_find(pid, coid);
    if (connection)
        connection_detach(connection);
    else if (client)
        client_destroy(client);
    return connection || client ? 0 : -EINVAL;
}

static int64_t describe_server(struct call *call)
{
    struct packet *packet = &call->packet;
    bool is_open = names_an_open(packet->id);
    pid_t holder = packet->pid ? packet->pid : call->thread->pid;
    const struct connection *found = (is_open ? connection_named : connection_from)(holder, packet->id);
    while (found && !found->client && !is_open)
        found = connection_from(holder, found->coid + 1);
    if (!found || !found->client)
        return -EINVAL;
    const struct channel *channel = found->client->channel;
    packet->info = (struct _msg_info){
        .pid = channel->owner, .chid = channel->chid, .scoid = found->client->scoid, .coid = found->coid};
    return found->coid;
}

static int64_t describe_client(struct call *call)
{
    static struct _client_info info;
    const struct client *client = client_find(call->thread->pid, call->packet.id);
    call->answer = (iov_t){&info, sizeof info};
    return client || call->packet.id == -1
               ? process_credentials(client ? client->pid : call->thread->pid, &info)
               : -EINVAL;
}

static int64_t act_on_path(struct call *call, struct channel *channel)
{
    static char place[sizeof MOUNTS + PATH_MAX];
    struct packet *packet = &call->packet;
    if (has_namespace)
        *namespace_problem = '\0';
    int result = packet->operation == MOUNT_PATH ? path_mount(call->data)
                 : channel
                     ? path_attach(call->data, channel, (int)packet->value, packet->code, call->thread->uid)
                     : -EINVAL;
    snprintf(place, sizeof place, MOUNTS "%s", call->data);
    char *said = result < 0 ? namespace_problem : place;
    call->answer = (iov_t){said, strlen(said) + 1};
    return result;
}

static int64_t act_on_name(struct call *call, struct channel *own)
{
    pid_t pid = call->thread->pid;
    if (call->packet.operation == ATTACH_NAME)
        return own ? name_add(call->data, own) : -EINVAL;
    bool by_name = call->packet.operation == OPEN_NAME;
    struct channel *channel = by_name
                                  ? name_find(call->data)
                                  : channel_find(call->packet.pid ? call->packet.pid : pid, call->packet.id);
    if (!channel)
        return by_name ? -ENOENT : -ESRCH;
    return connection_attach(pid, pid, by_name ? _NTO_SIDE_CHANNEL : (int)call->packet.value, channel);
}

/* Returns the answer's value, or minus an errno value. */
static int64_t perform(struct call *call)
{
    struct thread *thread = call->thread;
    struct packet *packet = &call->packet;
    struct channel *channel;
    const struct client *client;
    switch ((enum operation)packet->operation) {
    case SEND:
        return send_message(call);
    case RECEIVE:
        return receive(call);
    case INTERRUPT:
        return interrupt(thread);
    case GIVE_UP:
        return give_up(thread);
    case REPLY:
    case FAIL:
    case READ:
    case WRITE:
    case DESCRIBE_MESSAGE:
        return act_on_message(call);
    case SEND_PULSE:
        client = client_behind(call);
        return client ? -pulse_send(client->channel, client->scoid, packet->priority, packet->code,
                                    packet->value)
                      : -EBADF;
    case CREATE_CHANNEL:
        return channel_create(thread->pid, (unsigned)packet->value);
    case DESTROY_CHANNEL:
        if ((channel = channel_find(thread->pid, packet->id)))
            channel_end(channel);
        return channel ? 0 : -EINVAL;
    case ATTACH:
    case ATTACH_NAME:
    case OPEN_NAME:
        return act_on_name(call, channel_find(thread->pid, packet->id));
    case DETACH:
        return detach(thread->pid, packet->id);
    case DETACH_NAME:
        return name_remove(thread->pid, packet->value);
    case DESCRIBE_SERVER:
        return describe_server(call);
    case DESCRIBE_CLIENT:
        return describe_client(call);
    case DELIVER_EVENT:
    case REGISTER_EVENT:
    case CREATE_TIMER:
        return act_on_event(call);
    case UNREGISTER_EVENT:
        return event_unregister(thread->pid, packet->id);
    case DESTROY_TIMER:
        return timer_remove(thread->pid, packet->id);
    case SET_TIMER:
        return set_timer(call);
    case SET_TIMEOUT:
        thread->timeout = (struct timeout){packet->code, (clockid_t)packet->id, (uint64_t)packet->value};
        return call->timeout.states;
    case TAKE_OVER:
        return process_take_over(thread->pid, packet->pid);
    case SET_PRIORITY:
        return 0;
    case MOUNT_PATH:
    case ATTACH_PATH:
        return act_on_path(call, channel_find(thread->pid, packet->id));
    case DETACH_PATH:
        path_detach(thread->pid, packet->value);
        return 0;
    }
    return -ENOSYS;
}

static void serve(struct call *call)
{
    struct thread *thread = call->thread;
    struct packet *packet = &call->packet;
    if (packet->operation < INTERRUPT) {
        thread->taken_rcvid = thread->taken_chid = 0;
        thread->answer_in_file = packet->answer_in_file;
        thread->room = packet->room;
        thread->priority = packet->operation == SEND_PULSE ? thread->priority : packet->priority;
        call->timeout = thread->timeout;
        thread->timeout.states = 0;
    }
    int64_t result = call->data ? perform(call) : -ENOMEM;
    if (result == ANSWERED_LATER)
        return;
    packet->error = result < 0 ? (int)-result : EOK;
    packet->value = result;
    answer(thread, *packet, call->answer.iov_base, min(call->answer.iov_len, thread->room), -1);
}

static void on_input(struct source *source)
{
    static _Alignas(8) char received[MAX_PACKET_BYTES + 1];
    struct call call = {.thread = HOLDER(source, struct thread, source), .data = received};
    int file,
        error = packet_receive(source->fd, &call.packet, &(iov_t){received, MAX_PACKET_BYTES}, 1, &file);
    call.size = call.packet.size;
    bool is_waiting = call.thread->sending || call.thread->receiver.link.next;
    bool is_sound = !error && call.size <= (file < 0 ? MAX_PACKET_BYTES : MAX_MESSAGE_BYTES) &&
                    (!is_waiting || call.packet.operation >= INTERRUPT);
    if (is_sound && file >= 0 && (call.data = calloc(1, call.size + 1)))
        pieces_read(file, &(iov_t){call.data, call.size}, 1);
    if (is_sound && call.data)
        call.data[call.size] = '\0';
    /* A socket that was closed with an answer unread says so first, and then gives its last packets. */
    if (is_sound)
        serve(&call);
    else if (error != EAGAIN && error != ECONNRESET)
        thread_leave(call.thread);
    if (file >= 0)
        close(file);
    if (call.data != received)
        free(call.data);
}

void calls_accept(int socket, const struct ucred *peer, pid_t tid)
{
    if (!process_admit(peer->pid)) {
        close(socket);
        return;
    }
    struct thread *thread = allocate(sizeof *thread);
    *thread = (struct thread){.pid = peer->pid,
                              .tid = tid,
                              .uid = peer->uid,
                              .number = unused_sender_number(),
                              .priority = DEFAULT_PRIORITY,
                              .receiver.take = on_received};
    list_append(&threads, &thread->link);
    source_watch(&thread->source, socket, on_input);
}
