/* QNX's default handlers. Every client counts as the device's owner. */
#include "messages.h"

static int open_default(resmgr_context_t *context, io_open_t *message, iofunc_attr_t *attributes, void *extra)
{
    int error = iofunc_open(context, message, attributes, NULL, NULL);
    return error ? error : iofunc_ocb_attach(context, message, NULL, attributes, NULL);
}

static int unblock_default(resmgr_context_t *context, io_pulse_t *message, iofunc_ocb_t *ocb)
{
    return EINTR;
}

/* Most of QNX's defaults report success, whatever a driver behind this server would have said. */
static int succeed(resmgr_context_t *context, void *message, iofunc_ocb_t *ocb)
{
    return EOK;
}

static bool has_sync_io(const iofunc_attr_t *attributes)
{
    return attributes->mount && (attributes->mount->conf & IOFUNC_PC_SYNC_IO);
}

static int sync_default(resmgr_context_t *context, io_sync_t *message, iofunc_ocb_t *ocb)
{
    return has_sync_io(ocb->attr) ? EOK : EINVAL;
}

int iofunc_fdinfo_default(resmgr_context_t *context, io_fdinfo_t *message, iofunc_ocb_t *ocb)
{
    return EOK;
}

void iofunc_func_init(unsigned nconnect, resmgr_connect_funcs_t *connects, unsigned nio,
                      resmgr_io_funcs_t *calls)
{
    *connects = (resmgr_connect_funcs_t){.nfuncs = nconnect, .open = open_default};
    *calls = (resmgr_io_funcs_t){.nfuncs = nio,
                                 .stat = iofunc_stat_default,
                                 .lseek = iofunc_lseek_default,
                                 .fdinfo = iofunc_fdinfo_default,
                                 .sync = sync_default,
                                 .close_dup = iofunc_close_dup_default,
                                 .close_ocb = iofunc_close_ocb_default,
                                 .unblock = unblock_default};
    calls->read = calls->read64 = (void *)succeed;
    calls->write = calls->write64 = (void *)succeed;
    calls->utime = calls->utime64 = (void *)succeed;
    calls->pathconf = (void *)succeed;
    calls->chmod = (void *)succeed;
    calls->chown = (void *)succeed;
    calls->openfd = (void *)succeed;
    calls->lock = (void *)succeed;
    calls->mmap = (void *)succeed;
    calls->acl = (void *)succeed;
}

void iofunc_attr_init(iofunc_attr_t *attributes, mode_t mode, iofunc_attr_t *parent, void *client)
{
    *attributes = (iofunc_attr_t){.mode = mode, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
}

int iofunc_mount_init(iofunc_mount_t *mount, size_t size)
{
    *mount = (iofunc_mount_t){.size = size};
    return size == sizeof *mount ? EOK : EINVAL;
}

int iofunc_attr_lock(iofunc_attr_t *attributes)
{
    return pthread_mutex_lock(&attributes->lock);
}

int iofunc_attr_unlock(iofunc_attr_t *attributes)
{
    if (pthread_mutex_unlock(&attributes->lock) != 0)
        abort();
    return EOK;
}

int iofunc_open(resmgr_context_t *context, io_open_t *message, iofunc_attr_t *attributes,
                iofunc_attr_t *parent, void *client)
{
    unsigned flags = message->connect.ioflag;
    mode_t needed = (flags & _IO_FLAG_RD ? S_IRUSR : 0) | (flags & _IO_FLAG_WR ? S_IWUSR : 0);
    if ((flags & (O_SYNC | O_DSYNC | O_RSYNC)) && !has_sync_io(attributes))
        return EINVAL;
    return (attributes->mode & needed) == needed ? EOK : EACCES;
}

int iofunc_ocb_attach(resmgr_context_t *context, io_open_t *message, iofunc_ocb_t *ocb,
                      iofunc_attr_t *attributes, const resmgr_io_funcs_t *calls)
{
    if (!ocb)
        ocb = attributes->mount && attributes->mount->funcs
                  ? attributes->mount->funcs->ocb_calloc(context, attributes)
                  : calloc(1, sizeof *ocb);
    *ocb = (iofunc_ocb_t){.attr = attributes, .ioflag = (int32_t)message->connect.ioflag};
    context->extra->ocb = ocb;
    return EOK;
}

int iofunc_close_dup_default(resmgr_context_t *context, io_close_t *message, iofunc_ocb_t *ocb)
{
    return EOK;
}

int iofunc_close_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb)
{
    if (ocb->attr->mount && ocb->attr->mount->funcs)
        ocb->attr->mount->funcs->ocb_free(ocb);
    else
        free(ocb);
    return EOK;
}

static int verify(const iofunc_ocb_t *ocb, int access, int *nonblock)
{
    if (nonblock)
        *nonblock = !!(ocb->ioflag & O_NONBLOCK);
    return ocb->ioflag & access ? EOK : EBADF;
}

int iofunc_read_verify(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb, int *nonblock)
{
    return verify(ocb, _IO_FLAG_RD, nonblock);
}

int iofunc_write_verify(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb, int *nonblock)
{
    return verify(ocb, _IO_FLAG_WR, nonblock);
}

int iofunc_stat_default(resmgr_context_t *context, io_stat_t *message, iofunc_ocb_t *ocb)
{
    const iofunc_attr_t *device = ocb->attr;
    message->o = (struct stat){
        .st_mode = device->mode, .st_uid = device->uid, .st_gid = device->gid, .st_size = device->nbytes};
    SETIOV(context->iov, &message->o, sizeof message->o);
    return _RESMGR_NPARTS(1);
}

int iofunc_lseek_default(resmgr_context_t *context, io_lseek_t *message, iofunc_ocb_t *ocb)
{
    off_t from = message->i.whence == SEEK_SET   ? 0
                 : message->i.whence == SEEK_CUR ? ocb->offset
                                                 : ocb->attr->nbytes;
    message->o = (uint64_t)(ocb->offset = from + message->i.offset);
    SETIOV(context->iov, &message->o, sizeof message->o);
    return _RESMGR_NPARTS(1);
}

/* Each condition remembers one client, the last. */
int iofunc_notify(resmgr_context_t *context, io_notify_t *message, iofunc_notify_t *notify, int ready,
                  const int *counts, int *armed)
{
    int wanted = message->i.flags;
    for (int index = 0; index < 3 && !(wanted & ready); index++) {
        if (wanted & _NOTIFY_COND_INPUT << index) {
            if (notify[index].standin_armed)
                close(notify[index].standin_client);
            notify[index] = (iofunc_notify_t){1, standin_socket_of(context->rcvid)};
        }
    }
    if (armed)
        *armed = !(wanted & ready);
    message->o.flags = (uint32_t)(wanted & ready);
    SETIOV(context->iov, &message->o, sizeof message->o);
    return _RESMGR_NPARTS(1);
}

void iofunc_notify_trigger(iofunc_notify_t *notify, int count, int index)
{
    if (notify[index].standin_armed)
        iofunc_notify_remove(NULL, notify);
}

/* The client sees the end of its line, which cannot overtake the reply that is still on it. */
void iofunc_notify_remove(resmgr_context_t *context, iofunc_notify_t *notify)
{
    for (int index = 0; index < 3; index++) {
        if (notify[index].standin_armed)
            close(notify[index].standin_client);
        notify[index].standin_armed = 0;
    }
}
