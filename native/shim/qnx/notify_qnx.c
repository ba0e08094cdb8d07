/* Serves poll and select, which arrive as notify messages. */
#include "backend_qnx.h"

#include <poll.h>

#include "../engine/polls.h"
#include "../engine/readiness.h"

/* The message holds the client's own event, so it cannot go to the driver. The shim polls in its place. */
int on_notify(resmgr_context_t *context, io_notify_t *message, iofunc_ocb_t *ocb)
{
    enum { EVERYTHING = POLLRDNORM | POLLOUT | POLLRDBAND };
    struct client *client = (struct client *)ocb;
    int armed = 0;
    if (!client->handle)
        return EBADF;
    struct request request = {.op = OP_POLL, .pid = context->info.pid, .tid = context->info.tid};
    request.handle = client->handle;
    request.events = EVERYTHING;
    bool writes = (message->i.flags & (_NOTIFY_COND_INPUT | _NOTIFY_COND_OUTPUT)) == _NOTIFY_COND_OUTPUT;
    request.direction = writes ? OUTPUT : INPUT;
    iofunc_attr_unlock(client->ocb.attr);
    short ready = polls_ask(&request);
    iofunc_attr_lock(client->ocb.attr);
    int result = iofunc_notify(context, message, client->notify, conditions_of(ready), NULL, &armed);
    iofunc_attr_unlock(client->ocb.attr);
    if (armed)
        readiness_watch(client->handle, EVERYTHING & ~ready);
    iofunc_attr_lock(client->ocb.attr);
    return result;
}
