/* Stand-in for QNX's <sys/iofunc.h> and <sys/resmgr.h>. */
#ifndef STANDIN_SYS_IOFUNC_H
#define STANDIN_SYS_IOFUNC_H

#include <pthread.h>
#include <sys/iomsg.h>

typedef struct _iofunc_attr iofunc_attr_t;
#define RESMGR_HANDLE_T iofunc_attr_t

typedef union _resmgr_iomsgs {
    unsigned short type;
    struct _io_connect connect;
    struct _io_combine combine;
} resmgr_iomsgs_t;

typedef struct _resmgr_context {
    STANDIN_RCVID rcvid;
    struct _msg_info info;
    resmgr_iomsgs_t *msg;
    struct _extended_context *extra;
    long status;
    size_t offset;
    iov_t iov[1];
} resmgr_context_t;

typedef struct _iofunc_ocb {
    iofunc_attr_t *attr;
    int32_t ioflag;
    off_t offset;
} iofunc_ocb_t;

#define _IOFUNC_NFUNCS 2
typedef struct _iofunc_funcs {
    unsigned nfuncs;
    iofunc_ocb_t *(*ocb_calloc)(resmgr_context_t *, iofunc_attr_t *);
    void (*ocb_free)(iofunc_ocb_t *);
} iofunc_funcs_t;

#define IOFUNC_PC_SYNC_IO 0x4
typedef struct _iofunc_mount {
    uint32_t conf;
    iofunc_funcs_t *funcs;
    size_t size;
} iofunc_mount_t;

struct _iofunc_attr {
    iofunc_mount_t *mount;
    pthread_mutex_t lock;
    off_t nbytes;
    ino_t inode;
    uid_t uid;
    gid_t gid;
    time_t mtime, atime, ctime;
    mode_t mode;
    dev_t rdev;
};

enum { IOFUNC_NOTIFY_INPUT, IOFUNC_NOTIFY_OUTPUT, IOFUNC_NOTIFY_OBAND };
typedef struct {
    int standin_armed, standin_client;
} iofunc_notify_t;

#define STANDIN_CONNECT_HANDLER(name, extra)                                                                 \
    int (*name)(resmgr_context_t *, io_##name##_t *, RESMGR_HANDLE_T *, extra *)
#if __QNX__ >= 800
typedef union _resmgr_combomsgs _resmgr_combomsgs_t;
#endif
typedef struct _resmgr_connect_funcs {
    unsigned nfuncs;
    STANDIN_CONNECT_HANDLER(open, void);
    STANDIN_CONNECT_HANDLER(unlink, void);
    STANDIN_CONNECT_HANDLER(rename, io_rename_extra_t);
    STANDIN_CONNECT_HANDLER(mknod, void);
    STANDIN_CONNECT_HANDLER(readlink, void);
    STANDIN_CONNECT_HANDLER(link, io_link_extra_t);
    int (*unblock)(resmgr_context_t *, io_pulse_t *, RESMGR_HANDLE_T *, void *);
    STANDIN_CONNECT_HANDLER(mount, io_mount_extra_t);
#if __QNX__ >= 800
    int (*combo)(resmgr_context_t *, io_open_t *, RESMGR_HANDLE_T *, _resmgr_combomsgs_t *);
#endif
} resmgr_connect_funcs_t;
#define _RESMGR_CONNECT_NFUNCS (sizeof(resmgr_connect_funcs_t) / sizeof(void *) - 1)

#define STANDIN_HANDLER(name, message) int (*name)(resmgr_context_t *, message *, iofunc_ocb_t *)
typedef struct _resmgr_io_funcs {
    unsigned nfuncs;
    STANDIN_HANDLER(read, io_read_t);
    STANDIN_HANDLER(write, io_write_t);
    STANDIN_HANDLER(close_ocb, void);
    STANDIN_HANDLER(stat, io_stat_t);
    STANDIN_HANDLER(notify, io_notify_t);
    STANDIN_HANDLER(devctl, io_devctl_t);
    STANDIN_HANDLER(unblock, io_pulse_t);
    STANDIN_HANDLER(pathconf, io_pathconf_t);
    STANDIN_HANDLER(lseek, io_lseek_t);
    STANDIN_HANDLER(chmod, io_chmod_t);
    STANDIN_HANDLER(chown, io_chown_t);
    STANDIN_HANDLER(utime, io_utime_t);
    STANDIN_HANDLER(openfd, io_openfd_t);
    STANDIN_HANDLER(fdinfo, io_fdinfo_t);
    STANDIN_HANDLER(lock, io_lock_t);
    STANDIN_HANDLER(space, io_space_t);
    STANDIN_HANDLER(shutdown, io_shutdown_t);
    STANDIN_HANDLER(mmap, io_mmap_t);
    STANDIN_HANDLER(msg, io_msg_t);
#if __QNX__ >= 800
    int (*check_msg)(const resmgr_context_t *, const resmgr_iomsgs_t *, _Bool, const iofunc_ocb_t *);
#else
    STANDIN_HANDLER(reserved, void);
#endif
    STANDIN_HANDLER(dup, io_dup_t);
    STANDIN_HANDLER(close_dup, io_close_t);
    STANDIN_HANDLER(lock_ocb, void);
    STANDIN_HANDLER(unlock_ocb, void);
    STANDIN_HANDLER(sync, io_sync_t);
    STANDIN_HANDLER(power, io_power_t);
    STANDIN_HANDLER(acl, io_acl_t);
    STANDIN_HANDLER(pause, void);
    STANDIN_HANDLER(unpause, io_pulse_t);
    STANDIN_HANDLER(read64, io_read_t);
    STANDIN_HANDLER(write64, io_write_t);
    STANDIN_HANDLER(notify64, io_notify_t);
    STANDIN_HANDLER(utime64, io_utime_t);
} resmgr_io_funcs_t;
#define _RESMGR_IO_NFUNCS (sizeof(resmgr_io_funcs_t) / sizeof(void *) - 1)

#define _RESMGR_NOREPLY (-0x7fffffff - 1)
#define _RESMGR_DEFAULT (-0x7fffffff)
#define _RESMGR_NPARTS(count) (-(count))
#define _IO_SET_READ_NBYTES(context, count) ((context)->status = (long)(count))
#define _IO_SET_WRITE_NBYTES(context, count) ((context)->status = (long)(count))

ssize_t resmgr_msgget(resmgr_context_t *, void *buffer, size_t size, size_t offset);
void iofunc_func_init(unsigned nconnect, resmgr_connect_funcs_t *, unsigned nio, resmgr_io_funcs_t *);
void iofunc_attr_init(iofunc_attr_t *, mode_t, iofunc_attr_t *parent, void *client);
int iofunc_mount_init(iofunc_mount_t *, size_t size);
int iofunc_attr_lock(iofunc_attr_t *);
int iofunc_attr_unlock(iofunc_attr_t *);
int iofunc_open(resmgr_context_t *, io_open_t *, iofunc_attr_t *, iofunc_attr_t *parent, void *client);
int iofunc_ocb_attach(resmgr_context_t *, io_open_t *, iofunc_ocb_t *, iofunc_attr_t *,
                      const resmgr_io_funcs_t *);
int iofunc_read_verify(resmgr_context_t *, io_read_t *, iofunc_ocb_t *, int *nonblock);
int iofunc_write_verify(resmgr_context_t *, io_write_t *, iofunc_ocb_t *, int *nonblock);
int iofunc_stat_default(resmgr_context_t *, io_stat_t *, iofunc_ocb_t *);
int iofunc_lseek_default(resmgr_context_t *, io_lseek_t *, iofunc_ocb_t *);
int iofunc_fdinfo_default(resmgr_context_t *, io_fdinfo_t *, iofunc_ocb_t *);
int iofunc_close_dup_default(resmgr_context_t *, io_close_t *, iofunc_ocb_t *);
int iofunc_close_ocb_default(resmgr_context_t *, void *reserved, iofunc_ocb_t *);
int iofunc_notify(resmgr_context_t *, io_notify_t *, iofunc_notify_t *, int ready, const int *counts,
                  int *armed);
void iofunc_notify_trigger(iofunc_notify_t *, int count, int index);
void iofunc_notify_remove(resmgr_context_t *, iofunc_notify_t *);

#endif
