/* The default handlers of an open file, and the checks with which a driver's own begin. */
#include "../library.h"

#include <sys/dcmd_all.h>
#include <sys/iofunc.h>

#define SETTABLE_FLAGS (O_APPEND | O_NONBLOCK | O_SYNC)

int iofunc_lock_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb)
{
    (void)context, (void)reserved;
    return iofunc_attr_lock(ocb->attr);
}

int iofunc_unlock_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb)
{
    (void)context, (void)reserved;
    return iofunc_attr_unlock(ocb->attr);
}

/* Linux tells no driver of F_SETFL, so each read and write carries a change of O_NONBLOCK in its xtype. */
static int verify(iofunc_ocb_t *ocb, int access, uint32_t *xtype, int *nonblocking)
{
    if (*xtype & (_IO_XFLAG_BLOCK | _IO_XFLAG_NONBLOCK))
        ocb->ioflag = (ocb->ioflag & ~O_NONBLOCK) | (*xtype & _IO_XFLAG_NONBLOCK ? O_NONBLOCK : 0);
    *xtype &= ~(uint32_t)(_IO_XFLAG_BLOCK | _IO_XFLAG_NONBLOCK);
    if (nonblocking)
        *nonblocking = ocb->ioflag & O_NONBLOCK;
    return ocb->ioflag & access ? EOK : EBADF;
}

int iofunc_read_verify(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb, int *nonblocking)
{
    (void)context;
    return verify(ocb, _IO_FLAG_RD, &message->i.xtype, nonblocking);
}

int iofunc_write_verify(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb, int *nonblocking)
{
    (void)context;
    return verify(ocb, _IO_FLAG_WR, &message->i.xtype, nonblocking);
}

int iofunc_devctl_verify(resmgr_context_t *context, const io_devctl_t *message, const iofunc_ocb_t *ocb,
                         unsigned checks)
{
    size_t declared = ((unsigned)message->i.dcmd & IOCTL_SIZE_BITS) >> 16,
           whole = sizeof *message + message->i.nbytes;
    if (checks & _IO_DEVCTL_VERIFY_OCB_RDWR & ~(unsigned)ocb->ioflag)
        return EBADF;
    if (checks & _IO_DEVCTL_VERIFY_LEN && message->i.nbytes < declared)
        return EINVAL;
    bool is_short = message->i.dcmd & DEVDIR_TO && context->size < whole;
    return checks & _IO_DEVCTL_VERIFY_MSG_LEN && is_short ? EBADMSG : EOK;
}

int iofunc_read_default(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb)
{
    _IO_SET_READ_NBYTES(context, 0);
    return iofunc_read_verify(context, message, ocb, NULL);
}

int iofunc_write_default(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb)
{
    _IO_SET_WRITE_NBYTES(context, message->i.nbytes);
    ocb->attr->flags |= IOFUNC_ATTR_MTIME | IOFUNC_ATTR_CTIME;
    return iofunc_write_verify(context, message, ocb, NULL);
}

int iofunc_stat(resmgr_context_t *context, iofunc_attr_t *attributes, struct stat *status)
{
    (void)context;
    *status = (struct stat){.st_ino = attributes->inode,
                            .st_size = attributes->nbytes,
                            .st_rdev = attributes->rdev,
                            .st_uid = attributes->uid,
                            .st_gid = attributes->gid,
                            .st_mode = attributes->mode,
                            .st_nlink = attributes->nlink,
                            .st_mtim = {.tv_sec = attributes->mtime},
                            .st_atim = {.tv_sec = attributes->atime},
                            .st_ctim = {.tv_sec = attributes->ctime}};
    return EOK;
}

int iofunc_stat_default(resmgr_context_t *context, io_stat_t *message, iofunc_ocb_t *ocb)
{
    iofunc_time_update(ocb->attr);
    iofunc_stat(context, ocb->attr, &message->o);
    return _RESMGR_PTR(context, &message->o, sizeof message->o);
}

int iofunc_devctl_default(resmgr_context_t *context, io_devctl_t *message, iofunc_ocb_t *ocb)
{
    int *flags = _DEVCTL_DATA(message->i);
    if (message->i.dcmd == DCMD_ALL_GETFLAGS)
        *flags = ocb->ioflag - 1;
    else if (message->i.dcmd == DCMD_ALL_SETFLAGS)
        ocb->ioflag = (ocb->ioflag & ~SETTABLE_FLAGS) | (*flags & SETTABLE_FLAGS);
    else
        return _RESMGR_DEFAULT;
    message->o = (struct _io_devctl_reply){.nbytes = sizeof *flags};
    return _RESMGR_PTR(context, message, sizeof *message + sizeof *flags);
}

int iofunc_lseek(resmgr_context_t *context, io_lseek_t *message, iofunc_ocb_t *ocb, iofunc_attr_t *attributes)
{
    short whence = message->i.whence;
    off_t offset, from = whence == SEEK_CUR ? ocb->offset : whence == SEEK_END ? attributes->nbytes : 0;
    if (__builtin_add_overflow(from, (off_t)message->i.offset, &offset))
        return EOVERFLOW;
    if (offset < 0 || (whence != SEEK_SET && whence != SEEK_CUR && whence != SEEK_END))
        return EINVAL;
    message->o = (uint64_t)(ocb->offset = offset);
    return _RESMGR_PTR(context, &message->o, sizeof message->o);
}

int iofunc_lseek_default(resmgr_context_t *context, io_lseek_t *message, iofunc_ocb_t *ocb)
{
    return iofunc_lseek(context, message, ocb, ocb->attr);
}

int iofunc_chmod_default(resmgr_context_t *context, io_chmod_t *message, iofunc_ocb_t *ocb)
{
    int error = iofunc_check_access(context, ocb->attr, S_ISUID, NULL);
    if (error == EOK) {
        ocb->attr->mode = (ocb->attr->mode & S_IFMT) | (message->i.mode & ~(mode_t)S_IFMT);
        ocb->attr->flags |= IOFUNC_ATTR_CTIME | IOFUNC_ATTR_DIRTY_MODE;
    }
    return error;
}

int iofunc_chown_default(resmgr_context_t *context, io_chown_t *message, iofunc_ocb_t *ocb)
{
    int error = iofunc_check_access(context, ocb->attr, S_ISUID, NULL);
    if (error == EOK) {
        ocb->attr->uid = message->i.uid == -1 ? ocb->attr->uid : (uid_t)message->i.uid;
        ocb->attr->gid = message->i.gid == -1 ? ocb->attr->gid : (gid_t)message->i.gid;
        ocb->attr->flags |= IOFUNC_ATTR_CTIME | IOFUNC_ATTR_DIRTY_OWNER;
    }
    return error;
}

int iofunc_sync_default(resmgr_context_t *context, io_sync_t *message, iofunc_ocb_t *ocb)
{
    (void)context, (void)message;
    return ocb->attr->mount && ocb->attr->mount->conf & IOFUNC_PC_SYNC_IO ? EOK : EINVAL;
}

/* These two release clients that wait for a file lock. Linux keeps those locks itself. */
int iofunc_unblock(resmgr_context_t *context, iofunc_attr_t *attributes)
{
    (void)context, (void)attributes;
    return _RESMGR_DEFAULT;
}

int iofunc_close_dup(resmgr_context_t *context, io_close_t *message, iofunc_ocb_t *ocb,
                     iofunc_attr_t *attributes)
{
    (void)context, (void)message, (void)ocb, (void)attributes;
    return EOK;
}

int iofunc_unblock_default(resmgr_context_t *context, io_pulse_t *message, iofunc_ocb_t *ocb)
{
    (void)message;
    return iofunc_unblock(context, ocb->attr);
}

int iofunc_close_dup_default(resmgr_context_t *context, io_close_t *message, iofunc_ocb_t *ocb)
{
    return iofunc_close_dup(context, message, ocb, ocb->attr);
}

void iofunc_func_init(unsigned connect_count, resmgr_connect_funcs_t *connects, unsigned call_count,
                      resmgr_io_funcs_t *calls)
{
    if (connects)
        *connects = (resmgr_connect_funcs_t){.nfuncs = connect_count, .open = iofunc_open_default};
    if (calls)
        *calls = (resmgr_io_funcs_t){.nfuncs = call_count,
                                     .read = iofunc_read_default,
                                     .write = iofunc_write_default,
                                     .close_ocb = iofunc_close_ocb_default,
                                     .stat = iofunc_stat_default,
                                     .devctl = iofunc_devctl_default,
                                     .unblock = iofunc_unblock_default,
                                     .lseek = iofunc_lseek_default,
                                     .chmod = iofunc_chmod_default,
                                     .chown = iofunc_chown_default,
                                     .close_dup = iofunc_close_dup_default,
                                     .lock_ocb = iofunc_lock_ocb_default,
                                     .unlock_ocb = iofunc_unlock_ocb_default,
                                     .sync = iofunc_sync_default};
}
