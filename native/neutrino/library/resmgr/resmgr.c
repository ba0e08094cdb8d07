/* Attached paths and their opens, and the choice of a handler for each message of a client. */
#include "dispatching.h"

#define STACK_OF_A_REPLY (24 * 1024)

struct attachment {
    int id;
    dispatch_t *dispatch;
    const resmgr_connect_funcs_t *connects;
    const resmgr_io_funcs_t *calls;
    void *handle;
    int (*other)(resmgr_context_t *, void *);
    char path[PATH_MAX];
    struct attachment *next;
};

/* One open. It is closed when it has left the list and no handler uses it. */
struct binding {
    int id, scoid, coid, users;
    dispatch_t *dispatch;
    void *ocb;
    const resmgr_io_funcs_t *calls;
    bool is_seekable, is_listed, wants_closing;
    struct binding *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct attachment *attachments;
static struct binding *bindings;

/* These two need the lock. A null `dispatch` stands for any, and so does an `id` of -1. */
static struct attachment **find_attachment(const dispatch_t *dispatch, int id)
{
    struct attachment **link = &attachments;
    while (*link && ((dispatch && (*link)->dispatch != dispatch) || (id != -1 && (*link)->id != id)))
        link = &(*link)->next;
    return link;
}

static struct binding *find_binding(const struct _msg_info *info)
{
    struct binding *binding = bindings;
    while (binding && (binding->scoid != info->scoid || binding->coid != info->coid))
        binding = binding->next;
    return binding;
}

/* Returns a copy, whose `dispatch` is null if there is no such open. */
static struct binding describe_binding(const resmgr_context_t *context)
{
    pthread_mutex_lock(&lock);
    struct binding *binding = find_binding(&context->info), copy = binding ? *binding : (struct binding){0};
    pthread_mutex_unlock(&lock);
    return copy;
}

void *resmgr_ocb(resmgr_context_t *context)
{
    return describe_binding(context).ocb;
}

const resmgr_io_funcs_t *resmgr_iofuncs(resmgr_context_t *context)
{
    return describe_binding(context).calls;
}

void neutrino_mark_seekable(resmgr_context_t *context)
{
    pthread_mutex_lock(&lock);
    struct binding *binding = find_binding(&context->info);
    if (binding)
        binding->is_seekable = true;
    pthread_mutex_unlock(&lock);
}

int resmgr_open_bind(resmgr_context_t *context, void *ocb, const resmgr_io_funcs_t *calls)
{
    pthread_mutex_lock(&lock);
    const struct attachment *attachment = *find_attachment(context->dpp, context->id);
    calls = calls ? calls : attachment ? attachment->calls : NULL;
    struct binding *binding = calls && !find_binding(&context->info) ? malloc(sizeof *binding) : NULL;
    if (binding) {
        *binding = (struct binding){.id = context->id,
                                    .scoid = context->info.scoid,
                                    .coid = context->info.coid,
                                    .dispatch = context->dpp,
                                    .ocb = ocb,
                                    .calls = calls,
                                    .is_listed = true,
                                    .next = bindings};
        bindings = binding;
    }
    pthread_mutex_unlock(&lock);
    return (int)with_errno(binding ? 0 : -EINVAL);
}

/* With the lock held. */
static void unlist(struct binding *binding, bool closes)
{
    struct binding **link = &bindings;
    while (*link && *link != binding)
        link = &(*link)->next;
    if (*link) {
        *link = binding->next;
        binding->is_listed = false;
        binding->wants_closing = closes;
    }
}

static struct binding *use_binding(const struct _msg_info *info)
{
    pthread_mutex_lock(&lock);
    struct binding *binding = find_binding(info);
    if (binding)
        binding->users++;
    pthread_mutex_unlock(&lock);
    return binding;
}

static void stop_using(resmgr_context_t *context, struct binding *binding)
{
    pthread_mutex_lock(&lock);
    bool is_last = --binding->users == 0 && !binding->is_listed;
    pthread_mutex_unlock(&lock);
    if (is_last && binding->wants_closing && binding->calls->close_ocb)
        binding->calls->close_ocb(context, NULL, binding->ocb);
    if (is_last)
        free(binding);
}

int resmgr_unbind(resmgr_context_t *context)
{
    struct binding *binding = use_binding(&context->info);
    if (!binding)
        return (int)with_errno(-EINVAL);
    pthread_mutex_lock(&lock);
    unlist(binding, false);
    pthread_mutex_unlock(&lock);
    stop_using(context, binding);
    return 0;
}

/* Ends the opens of one client, or with a `scoid` of 0 those of one path. */
static void end_bindings(dispatch_t *dispatch, int scoid, int id, bool closes)
{
    for (;;) {
        pthread_mutex_lock(&lock);
        struct binding *binding = bindings;
        while (binding &&
               (binding->dispatch != dispatch || (scoid ? binding->scoid != scoid : binding->id != id)))
            binding = binding->next;
        if (binding) {
            binding->users++;
            unlist(binding, closes);
        }
        pthread_mutex_unlock(&lock);
        if (!binding)
            return;
        resmgr_iomsgs_t message = {.type = _IO_CLOSE};
        resmgr_context_t context = {.rcvid = -1, .msg = &message, .dpp = dispatch, .id = binding->id};
        context.info = (struct _msg_info){.scoid = binding->scoid, .coid = binding->coid};
        stop_using(&context, binding);
    }
}

static void answer(resmgr_context_t *context, int result)
{
    if (result == _RESMGR_NOREPLY)
        return;
    if (result > 0 || result == _RESMGR_DEFAULT)
        MsgError(context->rcvid, result > 0 ? result : ENOSYS);
    else
        MsgReplyv(context->rcvid, context->status, context->iov, (size_t)-result);
}

static int serve_connect(resmgr_context_t *context)
{
    pthread_mutex_lock(&lock);
    const struct attachment *attachment = *find_attachment(context->dpp, (int)context->msg->connect.handle);
    const resmgr_connect_funcs_t *connects = attachment ? attachment->connects : NULL;
    void *handle = attachment ? attachment->handle : NULL;
    pthread_mutex_unlock(&lock);
    if (!connects || !connects->open)
        return attachment ? ENOSYS : ENOENT;
    context->id = (int)context->msg->connect.handle;
    int result = connects->open(context, &context->msg->open, handle, NULL);
    context->status = describe_binding(context).is_seekable ? OPENED_SEEKABLE : 0;
    return result;
}

static int call_handler(resmgr_context_t *context, const resmgr_io_funcs_t *calls, void *ocb)
{
#define HANDLE(type, name, member)                                                                           \
    case type:                                                                                               \
        if (context->size < sizeof context->msg->member.i)                                                   \
            return EBADMSG;                                                                                  \
        return calls->name ? calls->name(context, &context->msg->member, ocb) : _RESMGR_DEFAULT
    switch (context->msg->type) {
        HANDLE(_IO_READ, read, read);
        HANDLE(_IO_WRITE, write, write);
        HANDLE(_IO_STAT, stat, stat);
        HANDLE(_IO_NOTIFY, notify, notify);
        HANDLE(_IO_DEVCTL, devctl, devctl);
        HANDLE(_IO_LSEEK, lseek, lseek);
        HANDLE(_IO_CHMOD, chmod, chmod);
        HANDLE(_IO_CHOWN, chown, chown);
        HANDLE(_IO_SPACE, space, space);
        HANDLE(_IO_SYNC, sync, sync);
        HANDLE(_IO_MSG, msg, msg);
        HANDLE(_IO_CLOSE, close_dup, close);
    }
    return _RESMGR_DEFAULT;
}

/* Drivers reply from a handler's local array. That works on QNX, where a reply needs almost no stack, so here
 * the handler runs below all that a reply needs. */
static __attribute__((noinline)) int call_far_below(resmgr_context_t *context, const resmgr_io_funcs_t *calls,
                                                    void *ocb)
{
    void *gap = __builtin_alloca(STACK_OF_A_REPLY);
    int result = call_handler(context, calls, ocb);
    __asm__ volatile("" : : "r"(gap) : "memory");
    return result;
}

/* Calls a handler between lock_ocb and unlock_ocb, and answers while the lock still guards the reply's
 * data. */
static void serve_open_file(resmgr_context_t *context, struct binding *binding, bool unblocks)
{
    const resmgr_io_funcs_t *calls = binding->calls;
    bool closes = !unblocks && context->msg->type == _IO_CLOSE;
    context->id = binding->id;
    int result = calls->lock_ocb ? calls->lock_ocb(context, NULL, binding->ocb) : EOK;
    bool is_locked = result == EOK;
    if (is_locked && unblocks)
        result =
            calls->unblock ? calls->unblock(context, &context->msg->pulse, binding->ocb) : _RESMGR_DEFAULT;
    else if (is_locked)
        result = call_far_below(context, calls, binding->ocb);
    if (!closes)
        answer(context, unblocks && result == _RESMGR_DEFAULT ? EINTR : result);
    if (is_locked && calls->unlock_ocb)
        calls->unlock_ocb(context, NULL, binding->ocb);
    if (closes) {
        pthread_mutex_lock(&lock);
        unlist(binding, true);
        pthread_mutex_unlock(&lock);
    }
    stop_using(context, binding);
    if (closes)
        MsgError(context->rcvid, EOK);
}

static bool serve_pulse(resmgr_context_t *context)
{
    const struct _pulse *pulse = &context->msg->pulse;
    if (pulse->code == _PULSE_CODE_DISCONNECT)
        end_bindings(context->dpp, pulse->scoid, -1, true);
    if (pulse->code != _PULSE_CODE_UNBLOCK)
        return false;
    /* The pulse is stale if the message has been answered meanwhile. */
    if (MsgInfo_r(pulse->value.sival_long, &context->info) != EOK ||
        !(context->info.flags & _NTO_MI_UNBLOCK_REQ))
        return true;
    context->rcvid = pulse->value.sival_long;
    struct binding *binding = use_binding(&context->info);
    if (binding)
        serve_open_file(context, binding, true);
    else
        MsgError(context->rcvid, -1);
    return true;
}

static bool serve_other(resmgr_context_t *context)
{
    int (*other)(resmgr_context_t *, void *) = NULL;
    pthread_mutex_lock(&lock);
    for (const struct attachment *each = attachments; each && !other; each = each->next)
        other = each->dispatch == context->dpp ? each->other : NULL;
    pthread_mutex_unlock(&lock);
    if (other)
        answer(context, other(context, context->msg));
    return other;
}

static bool serve_files(resmgr_context_t *context)
{
    if (context->rcvid == 0)
        return serve_pulse(context);
    if (context->msg->type < _IO_BASE || context->msg->type > _IO_MAX)
        return serve_other(context);
    struct binding *binding = context->msg->type == _IO_CONNECT ? NULL : use_binding(&context->info);
    if (binding)
        serve_open_file(context, binding, false);
    else
        answer(context, context->msg->type == _IO_CONNECT ? serve_connect(context) : EBADF);
    return true;
}

int resmgr_msg_again(resmgr_context_t *context, rcvid_t rcvid)
{
    ssize_t size = MsgRead(rcvid, context->msg, context->msg_max_size, 0);
    if (size < 0 || MsgInfo(rcvid, &context->info) < 0)
        return -1;
    context->rcvid = rcvid;
    context->info.msglen = size;
    resmgr_handler(context);
    return 0;
}

static long publish(const struct attachment *attachment, unsigned flags)
{
    char said[PATH_MAX + 512] = "";
    struct stat status;
    iov_t path = {(void *)attachment->path, strlen(attachment->path) + 1}, answer = {said, sizeof said - 1};
    long result = neutrino_call(&(struct packet){.operation = MOUNT_PATH}, &path, 1, &answer, 1, BRIEFLY);
    if (result == 0) {
        /* Until Linux has asked for the owner once, it refuses an ordinary user's open for writing. */
        stat(said, &status);
        *said = '\0';
        struct packet packet = {
            .operation = ATTACH_PATH, .id = attachment->dispatch->chid, .value = attachment->id};
        packet.code = (int)flags;
        result = neutrino_call(&packet, &path, 1, &answer, 1, BRIEFLY);
    }
    if (result < 0 && *said)
        neutrino_explain(said);
    return result;
}

static void forget_files(dispatch_t *dispatch)
{
    while (resmgr_detach(dispatch, -1, _RESMGR_DETACH_ALL) == 0)
        continue;
}

int resmgr_attach(dispatch_t *dispatch, resmgr_attr_t *sizes, const char *path, enum _file_type type,
                  unsigned flags, const resmgr_connect_funcs_t *connects, const resmgr_io_funcs_t *calls,
                  void *handle)
{
    static int next_id;
    char directory[PATH_MAX] = "";
    (void)type;
    if (path && *path != '/' && !getcwd(directory, sizeof directory))
        return -1;
    struct attachment *attachment = dispatch ? malloc(sizeof *attachment) : NULL;
    if (!attachment)
        return (int)with_errno(dispatch ? -ENOMEM : -EINVAL);
    *attachment =
        (struct attachment){.dispatch = dispatch, .connects = connects, .calls = calls, .handle = handle};
    if (path &&
        snprintf(attachment->path, PATH_MAX, "%s%s%s", directory, *directory ? "/" : "", path) >= PATH_MAX)
        return free(attachment), (int)with_errno(-ENAMETOOLONG);
    if (sizes) {
        attachment->other = sizes->flags & RESMGR_FLAG_ATTACH_OTHERFUNC ? sizes->other_func : NULL;
        neutrino_grow_contexts(dispatch, sizes->msg_max_size, sizes->nparts_max);
    }
    pthread_mutex_lock(&lock);
    int id = attachment->id = next_id++;
    attachment->next = attachments;
    attachments = attachment;
    dispatch->forget_files = forget_files;
    __atomic_store_n(&dispatch->serve_files, serve_files, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    long result = path ? publish(attachment, flags) : 0;
    if (result < 0)
        resmgr_detach(dispatch, id, _RESMGR_DETACH_ALL);
    return (int)with_errno(result < 0 ? result : id);
}

int resmgr_detach(dispatch_t *dispatch, int id, unsigned flags)
{
    pthread_mutex_lock(&lock);
    struct attachment **link = find_attachment(dispatch, id), *attachment = *link;
    if (attachment)
        *link = attachment->next;
    pthread_mutex_unlock(&lock);
    if (!attachment)
        return (int)with_errno(-ENOENT);
    neutrino_ask((struct packet){.operation = DETACH_PATH, .value = attachment->id}, NO_PARTS);
    if (!(flags & _RESMGR_DETACH_PATHNAME))
        end_bindings(dispatch, 0, attachment->id, flags & _RESMGR_DETACH_CLOSE);
    free(attachment);
    return 0;
}

int resmgr_pathname(int id, unsigned flags, char *path, size_t size)
{
    (void)flags;
    pthread_mutex_lock(&lock);
    const struct attachment *attachment = *find_attachment(NULL, id);
    long length = attachment ? snprintf(path, size, "%s", attachment->path) + 1 : -ENOENT;
    pthread_mutex_unlock(&lock);
    return (int)with_errno(length);
}
