/* The POSIX layer of a resource manager: attributes, opens, and the default handlers. */
#ifndef NEUTRINO_SYS_IOFUNC_H
#define NEUTRINO_SYS_IOFUNC_H

#include <stdlib.h>
#include <string.h>
#include <sys/iomsg.h>

struct _iofunc_attr;
struct _iofunc_ocb;
#ifndef IOFUNC_ATTR_T
#define IOFUNC_ATTR_T struct _iofunc_attr
#endif
#ifndef IOFUNC_OCB_T
#define IOFUNC_OCB_T struct _iofunc_ocb
#endif
#ifndef IOFUNC_MOUNT_T
#define IOFUNC_MOUNT_T struct _iofunc_mount
#endif
#ifndef RESMGR_HANDLE_T
#define RESMGR_HANDLE_T IOFUNC_ATTR_T
#endif
#ifndef RESMGR_OCB_T
#define RESMGR_OCB_T IOFUNC_OCB_T
#endif

/* This declares a program's own structures outside any list of parameters. */
struct neutrino_own_types {
    IOFUNC_ATTR_T *attributes;
    IOFUNC_OCB_T *ocb;
};

#include <devctl.h>
#include <sys/resmgr.h>

typedef struct _iofunc_funcs {
    unsigned nfuncs;
    IOFUNC_OCB_T *(*ocb_calloc)(resmgr_context_t *, IOFUNC_ATTR_T *);
    void (*ocb_free)(IOFUNC_OCB_T *);
    int (*attr_lock)(IOFUNC_ATTR_T *);
    int (*attr_unlock)(IOFUNC_ATTR_T *);
    int (*attr_trylock)(IOFUNC_ATTR_T *);
} iofunc_funcs_t;
#define _IOFUNC_NFUNCS (sizeof(iofunc_funcs_t) / sizeof(void *) - 1)

typedef struct _iofunc_mount {
    uint32_t flags, conf;
    dev_t dev;
    int32_t blocksize;
    iofunc_funcs_t *funcs;
    void *power;
    size_t size;
} iofunc_mount_t;
#define IOFUNC_PC_SYNC_IO 0x04

typedef struct _iofunc_attr {
    IOFUNC_MOUNT_T *mount;
    pthread_mutex_t lock;
    uint32_t flags;
    uint16_t count, rcount, wcount, rlocks, wlocks;
    off_t nbytes;
    ino_t inode;
    uid_t uid;
    gid_t gid;
    time_t mtime, atime, ctime;
    mode_t mode;
    nlink_t nlink;
    dev_t rdev;
} iofunc_attr_t;
#define IOFUNC_ATTR_MTIME 0x0001
#define IOFUNC_ATTR_ATIME 0x0002
#define IOFUNC_ATTR_CTIME 0x0004
#define IOFUNC_ATTR_DIRTY_SIZE 0x0100
#define IOFUNC_ATTR_DIRTY_OWNER 0x0200
#define IOFUNC_ATTR_DIRTY_MODE 0x0800
#define IOFUNC_ATTR_DIRTY_TIME 0x2000
#define IOFUNC_ATTR_DIRTY_MTIME 0x4000

typedef struct _iofunc_ocb {
    IOFUNC_ATTR_T *attr;
    int32_t ioflag;
    uint16_t sflag, flags;
    off_t offset;
    void *reserved;
} iofunc_ocb_t;

typedef struct _iofunc_notify {
    int cnt;
    struct neutrino_armed *list;
} iofunc_notify_t;
#define IOFUNC_NOTIFY_INPUT 0
#define IOFUNC_NOTIFY_OUTPUT 1
#define IOFUNC_NOTIFY_OBAND 2
#define IOFUNC_NOTIFY_INIT(lists) memset(lists, 0, 3 * sizeof(iofunc_notify_t))
#define NEUTRINO_IS_DUE(one, count, was_empty) ((one).list && ((count) >= (one).cnt || (was_empty)))
#define IOFUNC_NOTIFY_INPUT_CHECK(lists, count, was_empty) NEUTRINO_IS_DUE((lists)[0], count, was_empty)
#define IOFUNC_NOTIFY_OUTPUT_CHECK(lists, count) NEUTRINO_IS_DUE((lists)[1], count, 0)
#define IOFUNC_NOTIFY_OBAND_CHECK(lists, count, was_empty) NEUTRINO_IS_DUE((lists)[2], count, was_empty)

__BEGIN_NEUTRINO
void iofunc_func_init(unsigned connect_count, resmgr_connect_funcs_t *connects, unsigned call_count,
                      resmgr_io_funcs_t *calls);
int iofunc_mount_init(iofunc_mount_t *mount, size_t size);
void iofunc_attr_init(iofunc_attr_t *attributes, mode_t mode, iofunc_attr_t *parent,
                      struct _client_info *owner);
int iofunc_attr_lock(iofunc_attr_t *attributes);
int iofunc_attr_trylock(iofunc_attr_t *attributes);
int iofunc_attr_unlock(iofunc_attr_t *attributes);
int iofunc_time_update(iofunc_attr_t *attributes);
int iofunc_client_info(resmgr_context_t *context, int ioflag, struct _client_info *info);
int iofunc_client_info_ext(resmgr_context_t *context, int ioflag, struct _client_info **info, int flags);
int iofunc_client_info_ext_free(struct _client_info **info);
#define IOFUNC_CLIENTINFO_GETGROUPS 0x1
int iofunc_check_access(resmgr_context_t *context, const iofunc_attr_t *attributes, mode_t wanted,
                        const struct _client_info *info);

IOFUNC_OCB_T *iofunc_ocb_calloc(resmgr_context_t *context, IOFUNC_ATTR_T *attributes);
void iofunc_ocb_free(IOFUNC_OCB_T *ocb);
int iofunc_ocb_attach(resmgr_context_t *context, io_open_t *message, iofunc_ocb_t *ocb,
                      iofunc_attr_t *attributes, const resmgr_io_funcs_t *calls);
int iofunc_ocb_detach(resmgr_context_t *context, iofunc_ocb_t *ocb);
#define IOFUNC_OCB_LAST_READER 0x01
#define IOFUNC_OCB_LAST_WRITER 0x02
#define IOFUNC_OCB_LAST_INUSE 0x10
int iofunc_open(resmgr_context_t *context, io_open_t *message, iofunc_attr_t *attributes,
                iofunc_attr_t *parent, struct _client_info *info);
int iofunc_open_default(resmgr_context_t *context, io_open_t *message, iofunc_attr_t *attributes,
                        void *extra);
int iofunc_close_ocb(resmgr_context_t *context, iofunc_ocb_t *ocb, iofunc_attr_t *attributes);
int iofunc_close_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb);
int iofunc_lock_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb);
int iofunc_unlock_ocb_default(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb);
int iofunc_read_verify(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb, int *nonblocking);
int iofunc_write_verify(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb, int *nonblocking);
int iofunc_devctl_verify(resmgr_context_t *context, const io_devctl_t *message, const iofunc_ocb_t *ocb,
                         unsigned checks);
#define _IO_DEVCTL_VERIFY_OCB_READ 0x01
#define _IO_DEVCTL_VERIFY_OCB_WRITE 0x02
#define _IO_DEVCTL_VERIFY_OCB_RDWR 0x03
#define _IO_DEVCTL_VERIFY_LEN 0x10
#define _IO_DEVCTL_VERIFY_MSG_LEN 0x20
int iofunc_stat(resmgr_context_t *context, iofunc_attr_t *attributes, struct stat *status);
int iofunc_unblock(resmgr_context_t *context, iofunc_attr_t *attributes);

#define NEUTRINO_DEFAULT(name, message)                                                                      \
    int iofunc_##name##_default(resmgr_context_t *, message *, iofunc_ocb_t *)
NEUTRINO_DEFAULT(read, io_read_t);
NEUTRINO_DEFAULT(write, io_write_t);
NEUTRINO_DEFAULT(stat, io_stat_t);
NEUTRINO_DEFAULT(devctl, io_devctl_t);
NEUTRINO_DEFAULT(lseek, io_lseek_t);
NEUTRINO_DEFAULT(chmod, io_chmod_t);
NEUTRINO_DEFAULT(chown, io_chown_t);
NEUTRINO_DEFAULT(sync, io_sync_t);
NEUTRINO_DEFAULT(unblock, io_pulse_t);
NEUTRINO_DEFAULT(close_dup, io_close_t);
int iofunc_lseek(resmgr_context_t *context, io_lseek_t *message, iofunc_ocb_t *ocb,
                 iofunc_attr_t *attributes);
int iofunc_close_dup(resmgr_context_t *context, io_close_t *message, iofunc_ocb_t *ocb,
                     iofunc_attr_t *attributes);

int iofunc_notify(resmgr_context_t *context, io_notify_t *message, iofunc_notify_t *lists, int ready,
                  const int *counts, int *armed);
void iofunc_notify_trigger(iofunc_notify_t *lists, int count, int index);
void iofunc_notify_trigger_strict(resmgr_context_t *context, iofunc_notify_t *lists, int count, int index);
void iofunc_notify_remove(resmgr_context_t *context, iofunc_notify_t *lists);
void iofunc_notify_remove_strict(resmgr_context_t *context, iofunc_notify_t *lists, int count);

NEUTRINO_REFUSED(int, iofunc_mmap_default, "QNX's memory manager");
__END_NEUTRINO

#endif
