/* poll and select, which arrive as notify messages. */
#include "backend_qnx.h"

#include <poll.h>

#include "../engine/readiness.h"

static const struct {
    short event;
    int condition, index;
} CONDITIONS_OF_POLL[] = {
    {POLLRDNORM, _NOTIFY_COND_INPUT, IOFUNC_NOTIFY_INPUT},
    {POLLOUT, _NOTIFY_COND_OUTPUT, IOFUNC_NOTIFY_OUTPUT},
    {POLLRDBAND, _NOTIFY_COND_OBAND, IOFUNC_NOTIFY_OBAND},
};

static int conditions_of(short events)
{
    int conditions = 0;
    for (size_t i = 0; i < COUNT_OF(CONDITIONS_OF_POLL); i++)
        if (events & (CONDITIONS_OF_POLL[i].event | POLLERR | POLLHUP | POLLNVAL))
            conditions |= CONDITIONS_OF_POLL[i].condition;
    return conditions;
}

/* The message holds the client's own event, so it cannot go to the driver. The shim polls in its place. */
int on_notify(resmgr_context_t *context, io_notify_t *message, iofunc_ocb_t *ocb)
{
    enum { EVERYTHING = POLLRDNORM | POLLOUT | POLLRDBAND };
    struct client *client = (struct client *)ocb;
    int armed = 0;
    if (!client->handle)
        return EBADF;
    iofunc_attr_unlock(client->ocb.attr);
    short ready = readiness_now(client->handle, EVERYTHING);
    iofunc_attr_lock(client->ocb.attr);
    int result = iofunc_notify(context, message, client->notify, conditions_of(ready), NULL, &armed);
    iofunc_attr_unlock(client->ocb.attr);
    if (armed)
        readiness_watch(client->handle, EVERYTHING & ~ready);
    iofunc_attr_lock(client->ocb.attr);
    return result;
}

void backend_became_ready(struct handle *handle, short events)
{
    struct client *client = handle->native;
    iofunc_attr_lock(client->ocb.attr);
    for (size_t i = 0; i < COUNT_OF(CONDITIONS_OF_POLL); i++)
        if (conditions_of(events) & CONDITIONS_OF_POLL[i].condition)
            iofunc_notify_trigger(client->notify, 1, CONDITIONS_OF_POLL[i].index);
    iofunc_attr_unlock(client->ocb.attr);
}
