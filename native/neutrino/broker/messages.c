#include "messages.h"

struct link channels = EMPTY_LIST(channels), messages_in_flight = EMPTY_LIST(messages_in_flight);
static size_t held_bytes;

struct message *message_create(size_t size, size_t room)
{
    if (size > MAX_MESSAGE_BYTES || held_bytes + size > MAX_HELD_BYTES)
        return NULL;
    struct message *message = calloc(1, sizeof *message + size);
    if (!message)
        return NULL;
    held_bytes += size;
    message->info.srcmsglen = (int64_t)size;
    message->info.dstmsglen = (int64_t)min(room, (size_t)INT64_MAX);
    message->pieces = -1;
    return message;
}

void message_destroy(struct message *message)
{
    held_bytes -= (size_t)message->info.srcmsglen + message->written;
    list_remove(&message->link);
    list_remove(&message->entry.link);
    alarm_cancel(&message->alarm);
    if (message->pieces >= 0)
        close(message->pieces);
    free(message);
}

/* The sender's function may send again, so the message is out of every list by then. */
static void finish(struct message *message, struct outcome outcome)
{
    list_remove(&message->link);
    list_remove(&message->entry.link);
    outcome.pieces = message->pieces;
    if (message->finish)
        message->finish(message->sender, &outcome);
    message_destroy(message);
}

bool message_is_queued(const struct message *message)
{
    return message->entry.link.next;
}

static void on_timeout(struct alarm *alarm)
{
    message_unblock(HOLDER(alarm, struct message, alarm), ETIMEDOUT);
}

static uint64_t end_of(const struct timeout *timeout)
{
    return deadline_of(timeout->clock, timeout->states & TIMER_ABSTIME, timeout->nanoseconds);
}

/* A timeout starts with the first state that it names, and does not act in any other. */
static void enter_state(struct message *message, int state)
{
    if (!(message->timeout.states & state))
        alarm_cancel(&message->alarm);
    else if (!message->alarm.link.next)
        alarm_set(&message->alarm, end_of(&message->timeout), on_timeout);
}

void receiver_leave(struct receiver *receiver)
{
    list_remove(&receiver->link);
    alarm_cancel(&receiver->alarm);
}

static void hand_over(struct channel *channel, struct entry *entry, struct receiver *receiver)
{
    receiver_leave(receiver);
    if (!entry->pulse_count) {
        struct message *message = HOLDER(entry, struct message, entry);
        list_remove(&entry->link);
        enter_state(message, _NTO_TIMEOUT_REPLY);
        receiver->take(receiver, message, NULL, EOK);
        return;
    }
    receiver->take(receiver, NULL, entry, EOK);
    if (--entry->pulse_count == 0) {
        list_remove(&entry->link);
        channel->pulse_count--;
        free(entry);
    }
}

/* The entry that a new one of this priority goes behind, or the queue's head. */
static struct link *place_for(struct channel *channel, int priority)
{
    struct link *place = channel->queue.previous;
    while (place != &channel->queue && HOLDER(place, struct entry, link)->priority < priority)
        place = place->previous;
    return place;
}

/* Returns whether a receiver took it. As on QNX, the one that has waited the shortest comes first. */
static bool enqueue(struct channel *channel, struct entry *entry)
{
    list_insert_after(place_for(channel, entry->priority), &entry->link);
    EACH(struct receiver, receiver, &channel->receivers)
        if (entry->pulse_count || !receiver->pulses_only) {
            hand_over(channel, entry, receiver);
            return true;
        }
    return false;
}

static void queue_message(struct message *message)
{
    message->entry.priority = message->info.priority;
    if (!enqueue(message->client->channel, &message->entry))
        enter_state(message, _NTO_TIMEOUT_SEND);
}

void message_send(struct message *message, struct client *client, int sender_number)
{
    message->client = client;
    message->rcvid = sender_number << SCOID_BITS | (client->scoid - FIRST_SCOID);
    message->info.chid = client->channel->chid;
    message->info.scoid = client->scoid;
    list_append(&messages_in_flight, &message->link);
    queue_message(message);
}

int pulse_send(struct channel *channel, int scoid, int priority, int code, long value)
{
    struct _pulse pulse = {.code = (int8_t)code, .value.sival_long = value, .scoid = scoid};
    struct link *place = place_for(channel, priority);
    struct entry *last = place == &channel->queue ? NULL : HOLDER(place, struct entry, link);
    if (last && last->pulse_count && last->pulse_count < UINT_MAX && last->priority == priority &&
        last->pulse.code == pulse.code && last->pulse.value.sival_long == value &&
        last->pulse.scoid == scoid) {
        last->pulse_count++;
        return EOK;
    }
    /* The system's own pulses are bounded by the clients that cause them, and must not be lost. */
    if (channel->pulse_count >= MAX_QUEUED_PULSES * (pulse.code < 0 ? 2u : 1u))
        return EAGAIN;
    struct entry *entry = allocate(sizeof *entry);
    *entry = (struct entry){.priority = priority, .pulse_count = 1, .pulse = pulse};
    channel->pulse_count++;
    enqueue(channel, entry);
    return EOK;
}

static void on_receive_timeout(struct alarm *alarm)
{
    struct receiver *receiver = HOLDER(alarm, struct receiver, alarm);
    receiver_leave(receiver);
    receiver->take(receiver, NULL, NULL, ETIMEDOUT);
}

void receiver_wait(struct receiver *receiver, struct channel *channel, const struct timeout *timeout)
{
    receiver->channel = channel;
    EACH(struct entry, entry, &channel->queue)
        if (entry->pulse_count || !receiver->pulses_only) {
            hand_over(channel, entry, receiver);
            return;
        }
    list_insert_after(&channel->receivers, &receiver->link);
    if (timeout->states & _NTO_TIMEOUT_RECEIVE)
        alarm_set(&receiver->alarm, end_of(timeout), on_receive_timeout);
}

struct message *message_find(pid_t server, int64_t rcvid)
{
    EACH(struct message, message, &messages_in_flight)
        if (message->rcvid == rcvid && message->client->channel->owner == server &&
            !message_is_queued(message))
            return message;
    return NULL;
}

int message_write(struct message *message, size_t offset, const void *data, size_t *size)
{
    size_t room = (size_t)message->info.dstmsglen;
    *size = offset < room ? min(*size, room - offset) : 0;
    if (*size == 0)
        return EOK;
    if (held_bytes + *size > MAX_HELD_BYTES)
        return ENOMEM;
    held_bytes += *size;
    message->written += *size;
    return pieces_add(&message->pieces, offset, data, *size);
}

void message_reply(struct message *message, int64_t status, const void *data, size_t size)
{
    struct outcome outcome = {
        .status = status, .data = data, .size = min(size, (size_t)message->info.dstmsglen)};
    if (message->pieces >= 0) {
        outcome.error = message_write(message, 0, data, &size);
        outcome.size = 0;
    }
    finish(message, outcome);
}

void message_fail(struct message *message, int error)
{
    if (error == ERESTART && message->finish) {
        message->info.flags &= ~_NTO_MI_UNBLOCK_REQ;
        queue_message(message);
        return;
    }
    if (error == -1)
        error = message->unblock_error ? message->unblock_error : EINTR;
    finish(message, (struct outcome){.error = error});
}

void message_unblock(struct message *message, int error)
{
    struct client *client = message->client;
    if (message_is_queued(message) || !(client->channel->flags & _NTO_CHF_UNBLOCK)) {
        finish(message, (struct outcome){.error = error});
    } else if (!(message->info.flags & _NTO_MI_UNBLOCK_REQ)) {
        message->info.flags |= _NTO_MI_UNBLOCK_REQ;
        message->unblock_error = error;
        alarm_cancel(&message->alarm);
        pulse_send(client->channel, client->scoid, message->info.priority, _PULSE_CODE_UNBLOCK,
                   message->rcvid);
    }
}

/* On QNX such a client would stay until it is answered, so its server can still answer it. */
void message_abandon(struct message *message)
{
    message->finish = NULL;
    message->call = NULL;
    message_unblock(message, EINTR);
}

void channel_empty(struct channel *channel)
{
    EACH(struct receiver, receiver, &channel->receivers) {
        receiver_leave(receiver);
        receiver->take(receiver, NULL, NULL, ESRCH);
    }
    /* A sender's function may end other messages, so the search starts again each time. */
    for (struct link *at = messages_in_flight.next; at != &messages_in_flight;) {
        struct message *message = HOLDER(at, struct message, link);
        bool is_here = message->client->channel == channel;
        if (is_here)
            finish(message, (struct outcome){.error = ESRCH});
        at = is_here ? messages_in_flight.next : at->next;
    }
    EACH(struct entry, pulse, &channel->queue)
        free(pulse);
}
