/* Receives on a channel, and hands each message and pulse to the handler that was attached for it. */
#include "dispatching.h"

/* Room for a connect message with its path, as on QNX. */
#define SMALLEST_MESSAGE_SIZE (sizeof(struct _io_connect) + 1025 + 512)
#define SMALLEST_PARTS 2
#define CODE_OF_WAKING (-128)

typedef int handler_t(message_context_t *context, int code, unsigned flags, void *handle);

struct route {
    enum { MESSAGES, OTHER_MESSAGES, PULSES, OTHER_PULSES } kind;
    int low, high;
    handler_t *handler;
    void *handle;
    struct route *next;
};

dispatch_t *dispatch_create_channel(int chid, unsigned flags)
{
    (void)flags;
    dispatch_t *dispatch = calloc(1, sizeof *dispatch);
    if (dispatch && chid == -1)
        chid = ChannelCreate(_NTO_CHF_UNBLOCK | _NTO_CHF_DISCONNECT);
    if (!dispatch || chid == -1) {
        free(dispatch);
        return NULL;
    }
    *dispatch = (dispatch_t){.lock = PTHREAD_MUTEX_INITIALIZER,
                             .chid = chid,
                             .own_coid = -1,
                             .message_size = SMALLEST_MESSAGE_SIZE,
                             .parts = SMALLEST_PARTS};
    return dispatch;
}

dispatch_t *dispatch_create(void)
{
    return dispatch_create_channel(-1, 0);
}

int dispatch_destroy(dispatch_t *dispatch)
{
    if (dispatch->forget_files)
        dispatch->forget_files(dispatch);
    if (dispatch->own_coid >= 0)
        ConnectDetach(dispatch->own_coid);
    ChannelDestroy_r(dispatch->chid);
    for (struct route *next; dispatch->routes; dispatch->routes = next) {
        next = dispatch->routes->next;
        free(dispatch->routes);
    }
    free(dispatch);
    return 0;
}

void neutrino_grow_contexts(dispatch_t *dispatch, size_t message_size, size_t parts)
{
    pthread_mutex_lock(&dispatch->lock);
    dispatch->message_size = max(dispatch->message_size, message_size);
    dispatch->parts = max(dispatch->parts, parts);
    pthread_mutex_unlock(&dispatch->lock);
}

dispatch_context_t *dispatch_context_alloc(dispatch_t *dispatch)
{
    pthread_mutex_lock(&dispatch->lock);
    size_t head = sizeof(dispatch_context_t) + dispatch->parts * sizeof(iov_t), size = dispatch->message_size;
    pthread_mutex_unlock(&dispatch->lock);
    /* Drivers end a message's text with a zero, just past it. */
    resmgr_context_t *context = calloc(1, head + size + 1);
    if (context)
        *context = (resmgr_context_t){
            .msg = (void *)((char *)context + head), .dpp = dispatch, .id = -1, .msg_max_size = size};
    return (dispatch_context_t *)context;
}

void dispatch_context_free(dispatch_context_t *context)
{
    free(context);
}

int dispatch_timeout(dispatch_t *dispatch, const struct timespec *limit)
{
    pthread_mutex_lock(&dispatch->lock);
    dispatch->has_timeout = limit;
    dispatch->timeout = limit ? timespec2nsec(limit) : 0;
    pthread_mutex_unlock(&dispatch->lock);
    return 0;
}

resmgr_context_t *resmgr_block(resmgr_context_t *context)
{
    dispatch_t *dispatch = context->dpp;
    pthread_mutex_lock(&dispatch->lock);
    bool has_timeout = dispatch->has_timeout;
    uint64_t timeout = dispatch->timeout;
    pthread_mutex_unlock(&dispatch->lock);
    if (has_timeout)
        TimerTimeout(CLOCK_MONOTONIC, _NTO_TIMEOUT_RECEIVE, NULL, &timeout, NULL);
    context->rcvid = MsgReceive(dispatch->chid, context->msg, context->msg_max_size, &context->info);
    return context->rcvid == -1 ? NULL : context;
}

dispatch_context_t *dispatch_block(dispatch_context_t *context)
{
    return resmgr_block(&context->resmgr_context) ? context : NULL;
}

int message_connect(dispatch_t *dispatch, int flags)
{
    return ConnectAttach(0, 0, dispatch->chid, flags & MSG_FLAG_SIDE_CHANNEL ? _NTO_SIDE_CHANNEL : 0, 0);
}

void resmgr_unblock(resmgr_context_t *context)
{
    dispatch_t *dispatch = context->dpp;
    pthread_mutex_lock(&dispatch->lock);
    if (dispatch->own_coid < 0)
        dispatch->own_coid = message_connect(dispatch, MSG_FLAG_SIDE_CHANNEL);
    MsgSendPulse(dispatch->own_coid, -1, CODE_OF_WAKING, 0);
    pthread_mutex_unlock(&dispatch->lock);
}

void dispatch_unblock(dispatch_context_t *context)
{
    resmgr_unblock(&context->resmgr_context);
}

/* With the lock held. Returns the link to the first route that overlaps `wanted`, or to the list's end. */
static struct route **find_route(dispatch_t *dispatch, struct route wanted)
{
    struct route **link = &dispatch->routes;
    while (*link &&
           ((*link)->kind != wanted.kind || (*link)->high < wanted.low || (*link)->low > wanted.high))
        link = &(*link)->next;
    return link;
}

/* Returns the route's lowest number. With `chooses`, that is the highest free one. */
static int add_route(dispatch_t *dispatch, struct route wanted, bool chooses)
{
    pthread_mutex_lock(&dispatch->lock);
    while (chooses && wanted.low > _PULSE_CODE_MINAVAIL && *find_route(dispatch, wanted))
        wanted.high = --wanted.low;
    struct route **link = find_route(dispatch, wanted);
    int error = *link ? (chooses ? EAGAIN : EINVAL) : (*link = malloc(sizeof wanted)) ? EOK : ENOMEM;
    if (error == EOK)
        **link = wanted;
    pthread_mutex_unlock(&dispatch->lock);
    return error ? (int)with_errno(-error) : wanted.low;
}

static int remove_route(dispatch_t *dispatch, struct route wanted)
{
    pthread_mutex_lock(&dispatch->lock);
    struct route **link = find_route(dispatch, wanted), *route = *link;
    if (route)
        *link = route->next;
    pthread_mutex_unlock(&dispatch->lock);
    int result = route ? 0 : -EINVAL;
    free(route);
    return (int)with_errno(result);
}

static struct route route_of(bool of_pulses, int flags, int low, int high)
{
    if (flags & MSG_FLAG_DEFAULT_FUNC)
        return (struct route){.kind = of_pulses ? OTHER_PULSES : OTHER_MESSAGES};
    return (struct route){.kind = of_pulses ? PULSES : MESSAGES, .low = low, .high = high};
}

int message_attach(dispatch_t *dispatch, message_attr_t *sizes, int low, int high, handler_t *handler,
                   void *handle)
{
    struct route route = route_of(false, sizes ? (int)sizes->flags : 0, low, high);
    route.handler = handler;
    route.handle = handle;
    if (!handler || route.low > route.high)
        return (int)with_errno(-EINVAL);
    if (sizes)
        neutrino_grow_contexts(dispatch, sizes->msg_max_size, sizes->nparts_max);
    return add_route(dispatch, route, false) == -1 ? -1 : 0;
}

int message_detach(dispatch_t *dispatch, int low, int high, int flags)
{
    return remove_route(dispatch, route_of(false, flags, low, high));
}

int pulse_attach(dispatch_t *dispatch, int flags, int code, handler_t *handler, void *handle)
{
    code = flags & MSG_FLAG_ALLOC_PULSE ? _PULSE_CODE_MAXAVAIL : code;
    struct route route = route_of(true, flags, code, code);
    route.handler = handler;
    route.handle = handle;
    return handler ? add_route(dispatch, route, flags & MSG_FLAG_ALLOC_PULSE) : (int)with_errno(-EINVAL);
}

int pulse_detach(dispatch_t *dispatch, int code, int flags)
{
    return remove_route(dispatch, route_of(true, flags, code, code));
}

/* Calls the handler of a route, if there is one. */
static bool follow_route(resmgr_context_t *context, struct route wanted, int code, int *result)
{
    pthread_mutex_lock(&context->dpp->lock);
    struct route *found = *find_route(context->dpp, wanted), route = found ? *found : wanted;
    pthread_mutex_unlock(&context->dpp->lock);
    if (route.handler)
        *result = route.handler(context, code, 0, route.handle);
    return route.handler;
}

int resmgr_handler(resmgr_context_t *context)
{
    bool is_pulse = context->rcvid == 0;
    if (context->rcvid < 0)
        return -1;
    if (!is_pulse && context->info.msglen < (int64_t)sizeof context->msg->type)
        return MsgError(context->rcvid, EBADMSG), -1;
    int code = is_pulse ? context->msg->pulse.code : context->msg->type, scoid = context->msg->pulse.scoid,
        result = 0;
    context->offset = context->status = 0;
    context->size = is_pulse ? sizeof(struct _pulse) : (size_t)context->info.msglen;
    bool (*serve_files)(resmgr_context_t *) = __atomic_load_n(&context->dpp->serve_files, __ATOMIC_ACQUIRE);
    bool is_disconnect = is_pulse && code == _PULSE_CODE_DISCONNECT;
    if (is_disconnect && serve_files)
        serve_files(context);
    /* A handler of its own detaches the scoid itself. */
    if (follow_route(context, route_of(is_pulse, 0, code, code), code, &result))
        return result;
    if (is_disconnect)
        return ConnectDetach(scoid);
    if ((is_pulse && code == CODE_OF_WAKING) || (serve_files && serve_files(context)))
        return 0;
    if (follow_route(context, route_of(is_pulse, MSG_FLAG_DEFAULT_FUNC, 0, 0), code, &result))
        return result;
    if (!is_pulse)
        MsgError(context->rcvid, ENOSYS);
    return -1;
}

int dispatch_handler(dispatch_context_t *context)
{
    return resmgr_handler(&context->resmgr_context);
}

resmgr_context_t *resmgr_context_alloc(dispatch_t *dispatch)
{
    return (resmgr_context_t *)dispatch_context_alloc(dispatch);
}

void resmgr_context_free(resmgr_context_t *context)
{
    free(context);
}
