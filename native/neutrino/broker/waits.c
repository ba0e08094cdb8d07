#include "waits.h"

#include "paths/fuse.h"
#include "threads.h"

#define LINE_BYTES 320

static char lost[MAX_LOST_MESSAGES][LINE_BYTES];
static size_t lost_count;

/* A name is a program's own text, and must not end a line or a field. */
static void make_printable(char *text)
{
    for (; *text; text++)
        if ((unsigned char)*text < ' ')
            *text = '?';
}

static void describe_channel(const struct channel *channel, char *text, size_t size)
{
    if (*channel->name)
        snprintf(text, size, "\"%s\"", channel->name);
    else
        snprintf(text, size, "channel %d", channel->chid);
}

static void describe_message(const struct message *message, char *text, size_t size)
{
    char channel[80], type[16] = "";
    uint16_t first;
    long long length = message->info.srcmsglen;
    describe_channel(message->client->channel, channel, sizeof channel);
    if (length >= (long long)sizeof first) {
        memcpy(&first, message->data, sizeof first);
        snprintf(type, sizeof type, ", type 0x%04x", first);
    }
    if (message->call)
        snprintf(text, size, "%s", message->call);
    else
        snprintf(text, size, "MsgSend to %s%s, %lld byte%s", channel, type, length, length == 1 ? "" : "s");
    if (message->info.flags & _NTO_MI_UNBLOCK_REQ)
        snprintf(text + strlen(text), size - strlen(text),
                 "; %s, and the server left its _PULSE_CODE_UNBLOCK unanswered",
                 message->unblock_error == ETIMEDOUT ? "it timed out" : "a signal came");
    make_printable(text);
}

static double seconds_left(const struct alarm *alarm)
{
    return alarm->link.next ? (double)max((int64_t)(alarm->at - now()), 0) / SECOND : -1;
}

static const char *state_of(const struct message *message)
{
    return message_is_queued(message) ? "SEND" : "REPLY";
}

void describe_wait(pid_t tid, const char *path, char *text, size_t size)
{
    char what[LINE_BYTES / 2 + 40];
    const struct thread *thread = thread_find(tid);
    snprintf(text, size, "-");
    if (thread && thread->receiver.link.next) {
        snprintf(text, size, "RECEIVE 0 %.3f %d", seconds_left(&thread->receiver.alarm),
                 thread->receiver.channel->chid);
        return;
    }
    /* Linux holds back an append, or an open that truncates, while another write is being served. */
    EACH(struct request, request, &requests)
        if (request->header.opcode == WIRE_WRITE && strcmp(request->mount->path, path) == 0) {
            snprintf(what, sizeof what, "%s", request->call);
            make_printable(what);
            snprintf(text, size, "SEND %d -1 %s, behind another",
                     (int)request->message->client->channel->owner, what);
        }
    EACH(struct message, message, &messages_in_flight)
        if (message->finish && message->info.tid == tid) {
            describe_message(message, what, sizeof what);
            snprintf(text, size, "%s %d %.3f %s", state_of(message), (int)message->client->channel->owner,
                     seconds_left(&message->alarm), what);
        }
}

void note_lost_messages(pid_t server)
{
    char what[LINE_BYTES / 2 + 40];
    EACH(struct message, message, &messages_in_flight)
        if (message->finish && message->info.tid && message->client->channel->owner == server &&
            message->info.pid != server) {
            describe_message(message, what, sizeof what);
            snprintf(lost[lost_count++ % MAX_LOST_MESSAGES], LINE_BYTES, "%d %d %d %s %s\n", (int)server,
                     (int)message->info.pid, (int)message->info.tid, state_of(message), what);
        }
}

void describe_lost_messages(char *text, size_t size)
{
    size_t used = (size_t)snprintf(text, size, "\n");
    for (size_t i = lost_count - min(lost_count, MAX_LOST_MESSAGES); i < lost_count && used < size; i++)
        used += (size_t)snprintf(text + used, size - used, "%s", lost[i % MAX_LOST_MESSAGES]);
}
