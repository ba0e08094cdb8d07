/* The clients that wait for a device to be ready, through poll, select or ionotify. The caller holds the
 * lock. */
#include "../library.h"

#include <sys/iofunc.h>

#define CONDITIONS 3

struct neutrino_armed {
    rcvid_t rcvid;
    int scoid, coid, count;
    struct sigevent event;
    struct neutrino_armed *next;
};

static int condition_at(int index)
{
    return _NOTIFY_COND_INPUT << index;
}

/* Takes out the clients that wait for at most `count`: all of them, or that of `context`. With `condition`,
 * each gets its event. */
static void take_out(iofunc_notify_t *list, const resmgr_context_t *context, int count, int condition)
{
    list->cnt = INT_MAX;
    for (struct neutrino_armed **link = &list->list, *armed; (armed = *link);) {
        if (armed->count > count ||
            (context && (armed->scoid != context->info.scoid || armed->coid != context->info.coid))) {
            list->cnt = min(list->cnt, armed->count);
            link = &armed->next;
            continue;
        }
        *link = armed->next;
        if (armed->event.sigev_code == (__typeof__(armed->event.sigev_code))SI_NOTIFY)
            armed->event.sigev_value.sival_int |= condition;
        if (condition)
            MsgDeliverEvent_r(armed->rcvid, &armed->event);
        free(armed);
    }
}

static int arm(iofunc_notify_t *list, const resmgr_context_t *context, const struct sigevent *event,
               int count)
{
    struct neutrino_armed *armed = malloc(sizeof *armed);
    if (!armed)
        return ENOMEM;
    *armed = (struct neutrino_armed){context->rcvid, context->info.scoid, context->info.coid, count,
                                     *event,         list->list};
    list->cnt = min(list->cnt, count);
    list->list = armed;
    return EOK;
}

int iofunc_notify(resmgr_context_t *context, io_notify_t *message, iofunc_notify_t *lists, int ready,
                  const int *counts, int *armed)
{
    int action = message->i.action, asked = message->i.flags & _NOTIFY_COND_MASK, wanted = 0;
    ready &= asked;
    if (action == _NOTIFY_ACTION_TRANARM || action == _NOTIFY_ACTION_CONDARM)
        wanted = asked & ~ready;
    else if (action == _NOTIFY_ACTION_POLLARM)
        wanted = ready ? 0 : asked;
    else if (action != _NOTIFY_ACTION_POLL)
        return EINVAL;
    if (SIGEV_GET_TYPE(&message->i.event) == SIGEV_NONE)
        wanted = 0;
    for (int i = 0; i < CONDITIONS; i++) {
        if (asked & condition_at(i))
            take_out(&lists[i], context, INT_MAX, 0);
        if (wanted & condition_at(i) &&
            arm(&lists[i], context, &message->i.event, counts ? counts[i] : 1) != EOK)
            return ENOMEM;
    }
    if (armed)
        *armed = wanted != 0;
    if (action == _NOTIFY_ACTION_TRANARM && ready)
        return EBUSY;
    message->o = (struct _io_notify_reply){.flags = (uint32_t)ready};
    return _RESMGR_PTR(context, &message->o, sizeof message->o);
}

void iofunc_notify_trigger_strict(resmgr_context_t *context, iofunc_notify_t *lists, int count, int index)
{
    take_out(&lists[index], context, count, condition_at(index));
}

void iofunc_notify_trigger(iofunc_notify_t *lists, int count, int index)
{
    iofunc_notify_trigger_strict(NULL, lists, count, index);
}

void iofunc_notify_remove_strict(resmgr_context_t *context, iofunc_notify_t *lists, int count)
{
    for (int i = 0; i < count; i++)
        take_out(&lists[i], context, INT_MAX, 0);
}

void iofunc_notify_remove(resmgr_context_t *context, iofunc_notify_t *lists)
{
    iofunc_notify_remove_strict(context, lists, CONDITIONS);
}
