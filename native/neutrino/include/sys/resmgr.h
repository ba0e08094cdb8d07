/* The handlers of a resource manager, and the context in which they run. */
#ifndef NEUTRINO_SYS_RESMGR_H
#define NEUTRINO_SYS_RESMGR_H

#include <sys/iomsg.h>

#ifndef RESMGR_HANDLE_T
#define RESMGR_HANDLE_T void
#endif
#ifndef RESMGR_OCB_T
#define RESMGR_OCB_T void
#endif

typedef struct _dispatch dispatch_t;

typedef union _resmgr_iomsgs {
    uint16_t type;
    io_pulse_t pulse;
    struct _io_connect connect;
    io_open_t open;
    struct _io_combine combine;
    io_close_t close;
    io_write_t write;
    io_read_t read;
    io_stat_t stat;
    io_notify_t notify;
    io_devctl_t devctl;
    io_lseek_t lseek;
    io_chmod_t chmod;
    io_chown_t chown;
    io_space_t space;
    io_msg_t msg;
    io_sync_t sync;
} resmgr_iomsgs_t;

typedef struct _resmgr_context {
    rcvid_t rcvid;
    struct _msg_info info;
    resmgr_iomsgs_t *msg;
    dispatch_t *dpp;
    int id;
    struct _extended_context *extra;
    size_t msg_max_size;
    long status;
    size_t offset, size;
    iov_t iov[1];
} resmgr_context_t;

typedef struct _resmgr_connect_funcs {
    unsigned nfuncs;
    int (*open)(resmgr_context_t *, io_open_t *, RESMGR_HANDLE_T *, void *);
    int (*unlink)(resmgr_context_t *, io_unlink_t *, RESMGR_HANDLE_T *, void *);
    int (*rename)(resmgr_context_t *, io_rename_t *, RESMGR_HANDLE_T *, io_rename_extra_t *);
    int (*mknod)(resmgr_context_t *, io_mknod_t *, RESMGR_HANDLE_T *, void *);
    int (*readlink)(resmgr_context_t *, io_readlink_t *, RESMGR_HANDLE_T *, void *);
    int (*link)(resmgr_context_t *, io_link_t *, RESMGR_HANDLE_T *, io_link_extra_t *);
    int (*unblock)(resmgr_context_t *, io_pulse_t *, RESMGR_HANDLE_T *, void *);
    int (*mount)(resmgr_context_t *, io_mount_t *, RESMGR_HANDLE_T *, io_mount_extra_t *);
} resmgr_connect_funcs_t;

#define NEUTRINO_HANDLER(name, message) int (*name)(resmgr_context_t *, message *, RESMGR_OCB_T *)
typedef struct _resmgr_io_funcs {
    unsigned nfuncs;
    NEUTRINO_HANDLER(read, io_read_t);
    NEUTRINO_HANDLER(write, io_write_t);
    NEUTRINO_HANDLER(close_ocb, void);
    NEUTRINO_HANDLER(stat, io_stat_t);
    NEUTRINO_HANDLER(notify, io_notify_t);
    NEUTRINO_HANDLER(devctl, io_devctl_t);
    NEUTRINO_HANDLER(unblock, io_pulse_t);
    NEUTRINO_HANDLER(pathconf, io_pathconf_t);
    NEUTRINO_HANDLER(lseek, io_lseek_t);
    NEUTRINO_HANDLER(chmod, io_chmod_t);
    NEUTRINO_HANDLER(chown, io_chown_t);
    NEUTRINO_HANDLER(utime, io_utime_t);
    NEUTRINO_HANDLER(openfd, io_openfd_t);
    NEUTRINO_HANDLER(fdinfo, io_fdinfo_t);
    NEUTRINO_HANDLER(lock, io_lock_t);
    NEUTRINO_HANDLER(space, io_space_t);
    NEUTRINO_HANDLER(shutdown, io_shutdown_t);
    NEUTRINO_HANDLER(mmap, io_mmap_t);
    NEUTRINO_HANDLER(msg, io_msg_t);
    int (*check_msg)(const resmgr_context_t *, const resmgr_iomsgs_t *, NEUTRINO_BOOL, const RESMGR_OCB_T *);
    NEUTRINO_HANDLER(dup, io_dup_t);
    NEUTRINO_HANDLER(close_dup, io_close_t);
    NEUTRINO_HANDLER(lock_ocb, void);
    NEUTRINO_HANDLER(unlock_ocb, void);
    NEUTRINO_HANDLER(sync, io_sync_t);
    NEUTRINO_HANDLER(power, io_power_t);
    NEUTRINO_HANDLER(acl, io_acl_t);
    NEUTRINO_HANDLER(pause, void);
    NEUTRINO_HANDLER(unpause, io_pulse_t);
    NEUTRINO_HANDLER(read64, io_read_t);
    NEUTRINO_HANDLER(write64, io_write_t);
    NEUTRINO_HANDLER(notify64, io_notify_t);
    NEUTRINO_HANDLER(utime64, io_utime_t);
} resmgr_io_funcs_t;

#define _RESMGR_CONNECT_NFUNCS (sizeof(resmgr_connect_funcs_t) / sizeof(void *) - 1)
#define _RESMGR_IO_NFUNCS (sizeof(resmgr_io_funcs_t) / sizeof(void *) - 1)

/* What a handler returns, besides an errno value. */
#define _RESMGR_NOREPLY INT_MIN
#define _RESMGR_DEFAULT (INT_MIN + 1)
#define _RESMGR_NPARTS(count) (-(int)(count))
#define _RESMGR_ERRNO(error) (error)
#define _RESMGR_PTR(context, data, size) (SETIOV((context)->iov, data, size), _RESMGR_NPARTS(1))
#define _RESMGR_STATUS(context, value) ((context)->status = (value))
#define _IO_SET_READ_NBYTES _RESMGR_STATUS
#define _IO_SET_WRITE_NBYTES _RESMGR_STATUS
#define _IO_SET_PATHCONF_VALUE _RESMGR_STATUS

#define _RESMGR_FLAG_BEFORE 0x0001
#define _RESMGR_FLAG_AFTER 0x0002
#define _RESMGR_FLAG_OPAQUE 0x0004
#define _RESMGR_FLAG_SELF 0x0200
#define _RESMGR_FLAG_DIR NEUTRINO_REFUSED_VALUE(_RESMGR_FLAG_DIR needs the path manager of QNX)
#define _RESMGR_FLAG_FTYPEONLY NEUTRINO_REFUSED_VALUE(_RESMGR_FLAG_FTYPEONLY needs the path manager of QNX)
#define _RESMGR_DETACH_ALL 0
#define _RESMGR_DETACH_PATHNAME 1
#define _RESMGR_DETACH_CLOSE 2

__BEGIN_NEUTRINO
int resmgr_open_bind(resmgr_context_t *context, void *ocb, const resmgr_io_funcs_t *calls);
int resmgr_unbind(resmgr_context_t *context);
void *resmgr_ocb(resmgr_context_t *context);
const resmgr_io_funcs_t *resmgr_iofuncs(resmgr_context_t *context);
ssize_t resmgr_msgread(resmgr_context_t *context, void *data, size_t size, size_t offset);
ssize_t resmgr_msgreadv(resmgr_context_t *context, const iov_t *data, size_t parts, size_t offset);
ssize_t resmgr_msgget(resmgr_context_t *context, void *data, size_t size, size_t offset);
ssize_t resmgr_msggetv(resmgr_context_t *context, const iov_t *data, size_t parts, size_t offset);
ssize_t resmgr_msgwrite(resmgr_context_t *context, const void *data, size_t size, size_t offset);
ssize_t resmgr_msgwritev(resmgr_context_t *context, const iov_t *data, size_t parts, size_t offset);
int resmgr_msgreply(resmgr_context_t *context, const void *data, size_t size);
int resmgr_msgreplyv(resmgr_context_t *context, const iov_t *data, size_t parts);
int resmgr_msg_again(resmgr_context_t *context, rcvid_t rcvid);
__END_NEUTRINO

#endif
