/* Messages and pulses. */
#include "calls.h"

/* Returns the error apart, since a status may be any number. */
static int send_message(long *status, int coid, const iov_t *send, size_t send_parts, const iov_t *reply,
                        size_t reply_parts, enum waiting waiting)
{
    struct packet packet = {.operation = SEND, .id = neutrino_coid(coid)};
    int result = neutrino_call(&packet, send, send_parts, reply, reply_parts, waiting);
    *status = packet.value;
    return result;
}

#define SEND_FORM(name, send_type, reply_type, waiting, ...)                                                 \
    long name(int coid, send_type send, size_t send_size, reply_type reply, size_t reply_size)               \
    {                                                                                                        \
        long status, result = send_message(&status, coid, __VA_ARGS__, waiting);                             \
        return result ? with_errno(result) : status;                                                         \
    }                                                                                                        \
    long name##_r(int coid, send_type send, size_t send_size, reply_type reply, size_t reply_size)           \
    {                                                                                                        \
        long status, result = send_message(&status, coid, __VA_ARGS__, waiting);                             \
        return result ? result : status;                                                                     \
    }
#define SEND_FORMS(name, send_type, reply_type, ...)                                                         \
    SEND_FORM(name, send_type, reply_type, UNTIL_SIGNALLED_OR_CANCELLED, __VA_ARGS__)                        \
    SEND_FORM(name##nc, send_type, reply_type, UNTIL_SIGNALLED, __VA_ARGS__)

SEND_FORMS(MsgSend, const void *, void *, ONE_PART(send, send_size), ONE_PART(reply, reply_size))
SEND_FORMS(MsgSendv, const iov_t *, const iov_t *, send, send_size, reply, reply_size)
SEND_FORMS(MsgSendsv, const void *, const iov_t *, ONE_PART(send, send_size), reply, reply_size)
SEND_FORMS(MsgSendvs, const iov_t *, void *, send, send_size, ONE_PART(reply, reply_size))

static long fail(rcvid_t rcvid, int error)
{
    return neutrino_ask((struct packet){.operation = FAIL, .id = rcvid, .code = error}, NO_PARTS);
}

static long receive(int chid, const iov_t *parts, size_t count, struct _msg_info *info, bool pulses_only)
{
    struct packet packet = {.operation = RECEIVE, .id = chid, .code = pulses_only};
    neutrino_client_priority = 0;
    int result = neutrino_call(&packet, NO_PARTS, parts, count, UNTIL_SIGNALLED_OR_CANCELLED);
    if (result == -EFAULT && packet.value > 0)
        fail(packet.value, EFAULT);
    if (result)
        return result;
    neutrino_client_priority = packet.priority;
    if (info && packet.value > 0)
        *info = packet.info;
    return packet.value;
}

CALL_WITH_RESULT(rcvid_t, MsgReceive, (int chid, void *message, size_t size, struct _msg_info *info),
                 receive(chid, ONE_PART(message, size), info, false))
CALL_WITH_RESULT(rcvid_t, MsgReceivev, (int chid, const iov_t *message, size_t parts, struct _msg_info *info),
                 receive(chid, message, parts, info, false))
CALL_WITH_RESULT(int, MsgReceivePulse, (int chid, void *pulse, size_t size, struct _msg_info *info),
                 receive(chid, ONE_PART(pulse, size), info, true))

static long reply_with(rcvid_t rcvid, long status, const iov_t *parts, size_t count)
{
    return neutrino_ask((struct packet){.operation = REPLY, .id = rcvid, .value = status}, parts, count);
}

/* Only as much as the client has room for is copied, so a null reply of some size is harmless there. */
static long reply(rcvid_t rcvid, long status, const iov_t *parts, size_t count)
{
    struct _msg_info info;
    long result = reply_with(rcvid, status, parts, count);
    if (result != -EFAULT || MsgInfo_r(rcvid, &info) != EOK)
        return result;
    if (count == 1 && (size_t)info.dstmsglen < parts->iov_len)
        result = reply_with(rcvid, status, ONE_PART(parts->iov_base, (size_t)info.dstmsglen));
    if (result == -EFAULT)
        fail(rcvid, ESRVRFAULT);
    return result;
}

CALL(MsgReply, (rcvid_t rcvid, long status, const void *data, size_t size),
     reply(rcvid, status, ONE_PART(data, size)))
CALL(MsgReplyv, (rcvid_t rcvid, long status, const iov_t *data, size_t parts),
     reply(rcvid, status, data, parts))
CALL(MsgError, (rcvid_t rcvid, int error), fail(rcvid, error))

static long read_message(rcvid_t rcvid, const iov_t *parts, size_t count, size_t offset)
{
    struct packet packet = {.operation = READ, .id = rcvid, .offset = offset};
    int result = neutrino_call(&packet, NO_PARTS, parts, count, BRIEFLY);
    return result ? result : packet.value;
}

CALL_WITH_RESULT(ssize_t, MsgRead, (rcvid_t rcvid, void *data, size_t size, size_t offset),
                 read_message(rcvid, ONE_PART(data, size), offset))
CALL_WITH_RESULT(ssize_t, MsgReadv, (rcvid_t rcvid, const iov_t *data, size_t parts, size_t offset),
                 read_message(rcvid, data, parts, offset))

static long write_reply(rcvid_t rcvid, const iov_t *parts, size_t count, size_t offset)
{
    return neutrino_ask((struct packet){.operation = WRITE, .id = rcvid, .offset = offset}, parts, count);
}

CALL_WITH_RESULT(ssize_t, MsgWrite, (rcvid_t rcvid, const void *data, size_t size, size_t offset),
                 write_reply(rcvid, ONE_PART(data, size), offset))
CALL_WITH_RESULT(ssize_t, MsgWritev, (rcvid_t rcvid, const iov_t *data, size_t parts, size_t offset),
                 write_reply(rcvid, data, parts, offset))

static long describe(rcvid_t rcvid, struct _msg_info *info)
{
    struct packet packet = {.operation = DESCRIBE_MESSAGE, .id = rcvid};
    int result = neutrino_call(&packet, NO_PARTS, NO_PARTS, BRIEFLY);
    if (result == 0 && info)
        *info = packet.info;
    return result;
}

CALL(MsgInfo, (rcvid_t rcvid, struct _msg_info *info), describe(rcvid, info))

static long send_pulse(int coid, int priority, int code, long value)
{
    if (priority < -1 || priority > MAX_PRIORITY)
        return -EINVAL;
    /* A packet with no priority gets the thread's. */
    int16_t wanted = (int16_t)(priority == -1 ? 0 : priority == 0 ? 1 : priority);
    struct packet packet = {
        .operation = SEND_PULSE, .id = neutrino_coid(coid), .priority = wanted, .code = code, .value = value};
    return neutrino_ask(packet, NO_PARTS);
}

CALL(MsgSendPulse, (int coid, int priority, int code, int value), send_pulse(coid, priority, code, value))
CALL(MsgSendPulsePtr, (int coid, int priority, int code, void *value),
     send_pulse(coid, priority, code, (long)value))
