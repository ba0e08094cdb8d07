/* Events that a client hands to a server. */
#include "calls.h"

static long deliver(rcvid_t rcvid, const struct sigevent *event, bool only_verifies)
{
    struct packet packet = {.operation = DELIVER_EVENT, .id = rcvid, .code = only_verifies};
    long result = neutrino_ask(packet, ONE_PART(event, sizeof *event));
    if (result == -ENOTSUP)
        neutrino_explain("A server can deliver only pulses and signals on Linux: run this on a QNX target.");
    return result;
}

CALL(MsgDeliverEvent, (rcvid_t rcvid, const struct sigevent *event), deliver(rcvid, event, false))
CALL(MsgVerifyEvent, (rcvid_t rcvid, const struct sigevent *event), deliver(rcvid, event, true))

static long register_event(struct sigevent *event, int coid)
{
    struct packet packet = {.operation = REGISTER_EVENT, .id = coid == -1 ? -1 : neutrino_coid(coid)};
    struct sigevent sent = neutrino_event(event);
    long result = neutrino_ask(packet, ONE_PART(&sent, sizeof sent));
    if (result < 0)
        return result;
    memcpy((char *)event + EVENT_HANDLE_OFFSET, &result, sizeof result);
    event->sigev_notify |= SIGEV_FLAG_HANDLE;
    return 0;
}

CALL(MsgRegisterEvent, (struct sigevent * event, int coid), register_event(event, coid))

static long unregister_event(const struct sigevent *event)
{
    struct packet packet = {.operation = UNREGISTER_EVENT};
    memcpy(&packet.id, (const char *)event + EVENT_HANDLE_OFFSET, sizeof packet.id);
    return event->sigev_notify & SIGEV_FLAG_HANDLE ? neutrino_ask(packet, NO_PARTS) : -EINVAL;
}

CALL(MsgUnregisterEvent, (const struct sigevent *event), unregister_event(event))
