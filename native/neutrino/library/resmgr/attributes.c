/* A device's attributes, who may open it, and what each open adds to them. */
#include "../library.h"

#include <sys/iofunc.h>

#include "dispatching.h"

/* The mount's own function of this name, or NULL. */
#define OWN(attributes, name)                                                                                \
    ((attributes)->mount && (attributes)->mount->funcs &&                                                    \
             (attributes)->mount->funcs->nfuncs >= offsetof(iofunc_funcs_t, name) / sizeof(void *)           \
         ? (attributes)->mount->funcs->name                                                                  \
         : NULL)

int iofunc_mount_init(iofunc_mount_t *mount, size_t size)
{
    *mount = (iofunc_mount_t){.size = size};
    return EOK;
}

void iofunc_attr_init(iofunc_attr_t *attributes, mode_t mode, iofunc_attr_t *parent,
                      struct _client_info *owner)
{
    pthread_mutexattr_t recursive;
    *attributes = (iofunc_attr_t){.mount = parent ? parent->mount : NULL,
                                  .flags = IOFUNC_ATTR_MTIME | IOFUNC_ATTR_ATIME | IOFUNC_ATTR_CTIME,
                                  .uid = owner ? owner->cred.euid : geteuid(),
                                  .gid = owner ? owner->cred.egid : getegid(),
                                  .mode = mode,
                                  .nlink = 1};
    pthread_mutexattr_init(&recursive);
    pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&attributes->lock, &recursive);
    iofunc_time_update(attributes);
}

int iofunc_attr_lock(iofunc_attr_t *attributes)
{
    int (*own)(iofunc_attr_t *) = OWN(attributes, attr_lock);
    return own ? own(attributes) : pthread_mutex_lock(&attributes->lock);
}

int iofunc_attr_trylock(iofunc_attr_t *attributes)
{
    int (*own)(iofunc_attr_t *) = OWN(attributes, attr_trylock);
    return own ? own(attributes) : pthread_mutex_trylock(&attributes->lock);
}

int iofunc_attr_unlock(iofunc_attr_t *attributes)
{
    int (*own)(iofunc_attr_t *) = OWN(attributes, attr_unlock);
    return own ? own(attributes) : pthread_mutex_unlock(&attributes->lock);
}

int iofunc_time_update(iofunc_attr_t *attributes)
{
    time_t now = time(NULL);
    uint32_t due = attributes->flags & (IOFUNC_ATTR_MTIME | IOFUNC_ATTR_ATIME | IOFUNC_ATTR_CTIME);
    attributes->mtime = due & IOFUNC_ATTR_MTIME ? now : attributes->mtime;
    attributes->atime = due & IOFUNC_ATTR_ATIME ? now : attributes->atime;
    attributes->ctime = due & IOFUNC_ATTR_CTIME ? now : attributes->ctime;
    attributes->flags = (attributes->flags & ~due) | (due ? IOFUNC_ATTR_DIRTY_TIME : 0);
    return EOK;
}

int iofunc_client_info(resmgr_context_t *context, int ioflag, struct _client_info *info)
{
    (void)ioflag;
    return ConnectClientInfo_r(context->info.scoid, info, 8);
}

int iofunc_client_info_ext(resmgr_context_t *context, int ioflag, struct _client_info **info, int flags)
{
    (void)flags;
    int error = (*info = malloc(sizeof **info)) ? iofunc_client_info(context, ioflag, *info) : ENOMEM;
    if (error)
        iofunc_client_info_ext_free(info);
    return error;
}

int iofunc_client_info_ext_free(struct _client_info **info)
{
    free(*info);
    *info = NULL;
    return EOK;
}

int iofunc_check_access(resmgr_context_t *context, const iofunc_attr_t *attributes, mode_t wanted,
                        const struct _client_info *info)
{
    struct _client_info asked;
    int error = info ? EOK : iofunc_client_info(context, 0, &asked);
    const struct _cred_info *who = info ? &info->cred : &asked.cred;
    if (error || who->euid == 0)
        return error;
    bool is_owner = who->euid == attributes->uid, in_group = who->egid == attributes->gid;
    for (uint32_t i = 0; i < who->ngroups; i++)
        in_group |= who->grouplist[i] == attributes->gid;
    if ((wanted & S_ISUID && !is_owner) || (wanted & S_ISGID && !in_group))
        return EPERM;
    mode_t allowed = attributes->mode << (is_owner ? 0 : in_group ? 3 : 6);
    return wanted & S_IRWXU & ~allowed ? EACCES : EOK;
}

int iofunc_open(resmgr_context_t *context, io_open_t *message, iofunc_attr_t *attributes,
                iofunc_attr_t *parent, struct _client_info *info)
{
    (void)parent;
    uint32_t ioflag = message->connect.ioflag;
    mode_t wanted = (ioflag & _IO_FLAG_RD ? S_IRUSR : 0) | (ioflag & _IO_FLAG_WR ? S_IWUSR : 0);
    return !attributes ? ENOENT : wanted ? iofunc_check_access(context, attributes, wanted, info) : EOK;
}

iofunc_ocb_t *iofunc_ocb_calloc(resmgr_context_t *context, iofunc_attr_t *attributes)
{
    (void)context, (void)attributes;
    return calloc(1, sizeof(iofunc_ocb_t));
}

void iofunc_ocb_free(iofunc_ocb_t *ocb)
{
    free(ocb);
}

static void free_ocb(iofunc_ocb_t *ocb, iofunc_attr_t *attributes)
{
    void (*own)(iofunc_ocb_t *) = OWN(attributes, ocb_free);
    (own ? own : iofunc_ocb_free)(ocb);
}

static void count_open(iofunc_attr_t *attributes, const iofunc_ocb_t *ocb, int step)
{
    attributes->count += step;
    attributes->rcount += ocb->ioflag & _IO_FLAG_RD ? step : 0;
    attributes->wcount += ocb->ioflag & _IO_FLAG_WR ? step : 0;
}

int iofunc_ocb_attach(resmgr_context_t *context, io_open_t *message, iofunc_ocb_t *given,
                      iofunc_attr_t *attributes, const resmgr_io_funcs_t *calls)
{
    iofunc_ocb_t *(*own)(resmgr_context_t *, iofunc_attr_t *) = OWN(attributes, ocb_calloc);
    iofunc_ocb_t *ocb = given ? given : (own ? own : iofunc_ocb_calloc)(context, attributes);
    if (!ocb)
        return ENOMEM;
    ocb->attr = attributes;
    ocb->ioflag = (int32_t)message->connect.ioflag;
    ocb->sflag = message->connect.sflag;
    if (resmgr_open_bind(context, ocb, calls) < 0) {
        if (!given)
            free_ocb(ocb, attributes);
        return EINVAL;
    }
    count_open(attributes, ocb, 1);
    if (S_ISREG(attributes->mode) || S_ISBLK(attributes->mode))
        neutrino_mark_seekable(context);
    return EOK;
}

int iofunc_ocb_detach(resmgr_context_t *context, iofunc_ocb_t *ocb)
{
    (void)context;
    iofunc_attr_t *attributes = ocb->attr;
    count_open(attributes, ocb, -1);
    return (ocb->ioflag & _IO_FLAG_RD && !attributes->rcount ? IOFUNC_OCB_LAST_READER : 0) |
           (ocb->ioflag & _IO_FLAG_WR && !attributes->wcount ? IOFUNC_OCB_LAST_WRITER : 0) |
           (attributes->count ? 0 : IOFUNC_OCB_LAST_INUSE);
}

int iofunc_open_default(resmgr_context_t *context, io_open_t *message, iofunc_attr_t *attributes, void *extra)
{
    (void)extra;
    iofunc_attr_lock(attributes);
    int error = iofunc_open(context, message, attributes, NULL, NULL);
    if (error == EOK)
        error = iofunc_ocb_attach(context, message, NULL, attributes, NULL);
    iofunc_attr_unlock(attributes);
    return error;
}

int iofunc_close_ocb(resmgr_context_t *context, iofunc_ocb_t *ocb, iofunc_attr_t *attributes)
{
    iofunc_attr_lock(attributes);
    iofunc_ocb_detach(context, ocb);
    iofunc_time_update(attributes);
    free_ocb(ocb, attributes);
    return iofunc_attr_unlock(attributes), EOK;
}

int iofunc_close_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb)
{
    (void)reserved;
    return iofunc_close_ocb(context, ocb, ocb->attr);
}
