/* Stand-in for QNX's <sys/iomsg.h>: the layouts of the messages that this project uses. */
#ifndef STANDIN_SYS_IOMSG_H
#define STANDIN_SYS_IOMSG_H

#include <sys/neutrino.h>
#include <sys/stat.h>

enum _msg_bases { _IO_BASE = 0x100, _IO_MAX = 0x1ff };
enum {
    _IO_CONNECT = _IO_BASE,
    _IO_READ,
    _IO_WRITE,
    _IO_STAT = 0x104,
    _IO_NOTIFY,
    _IO_DEVCTL,
    _IO_PATHCONF = 0x108,
    _IO_LSEEK,
    _IO_CHMOD,
    _IO_CHOWN,
    _IO_UTIME,
    _IO_OPENFD,
    _IO_FDINFO,
    _IO_LOCK,
    _IO_SPACE,
    _IO_SHUTDOWN,
    _IO_MMAP,
    _IO_MSG,
    _IO_CLOSE = 0x116,
    _IO_SYNC,
    _IO_POWER,
    _IO_ACL,
    _IO_READ64 = 0x11c,
    _IO_WRITE64,
    _IO_NOTIFY64,
    _IO_UTIME64
};
enum {
    _IO_CONNECT_COMBINE,
    _IO_CONNECT_COMBINE_CLOSE,
    _IO_CONNECT_OPEN,
    _IO_CONNECT_UNLINK,
    _IO_CONNECT_RENAME,
    _IO_CONNECT_MKNOD,
    _IO_CONNECT_READLINK,
    _IO_CONNECT_LINK,
    _IO_CONNECT_MOUNT = 9
};
enum _io_msg_xtypes { _IO_XTYPE_NONE, _IO_XTYPE_READCOND, _IO_XTYPE_OFFSET = 5, _IO_XTYPE_MASK = 0xff };
#define _IO_FLAG_RD 1
#define _IO_FLAG_WR 2
#define _IO_COMBINE_FLAG 0x8000
#define _NOTIFY_COND_INPUT 0x10000000
#define _NOTIFY_COND_OUTPUT 0x20000000
#define _NOTIFY_COND_OBAND 0x40000000

struct _io_connect {
    uint16_t type, subtype;
    uint32_t file_type;
    uint16_t reply_max, entry_max;
#if __QNX__ >= 800
    uint32_t reserved;
#else
    uint32_t key;
#endif
    uint32_t handle, ioflag, mode;
    uint16_t sflag, access, dirfd, path_len;
    uint8_t eflag, extra_type;
    uint16_t extra_len;
    char path[1];
};

#define STANDIN_CONNECT(name)                                                                                \
    typedef union {                                                                                          \
        struct _io_connect connect;                                                                          \
    } io_##name##_t
STANDIN_CONNECT(open);
STANDIN_CONNECT(unlink);
STANDIN_CONNECT(rename);
STANDIN_CONNECT(mknod);
STANDIN_CONNECT(readlink);
STANDIN_CONNECT(link);
STANDIN_CONNECT(mount);
typedef union _io_rename_extra io_rename_extra_t;
typedef union _io_link_extra io_link_extra_t;
typedef struct _io_mount_extra io_mount_extra_t;

struct _xtype_offset {
    int64_t offset;
};

typedef union {
    struct _io_read {
        uint16_t type, combine_len;
        uint32_t nbytes, xtype, zero;
    } i;
    struct _io_read64 {
        uint16_t type, combine_len;
        uint32_t nbytes, xtype, nbytes_hi;
    } i64;
} io_read_t;
typedef union {
    struct _io_write {
        uint16_t type, combine_len;
        uint32_t nbytes, xtype, zero;
    } i;
    struct _io_write64 {
        uint16_t type, combine_len;
        uint32_t nbytes, xtype, nbytes_hi;
    } i64;
} io_write_t;
typedef union {
    struct _io_devctl {
        uint16_t type, combine_len;
        int32_t dcmd;
        uint32_t nbytes;
        int32_t zero;
    } i;
    struct _io_devctl_reply {
        uint32_t zero;
        int32_t ret_val;
        uint32_t nbytes;
        int32_t zero2;
    } o;
} io_devctl_t;
typedef union {
    struct _io_stat {
        uint16_t type, combine_len;
        uint32_t zero;
    } i;
    struct stat o;
} io_stat_t;
typedef union {
    struct _io_lseek {
        uint16_t type, combine_len;
        short whence;
        uint16_t flags;
        uint64_t offset;
    } i;
    uint64_t o;
} io_lseek_t;
typedef union {
    struct _io_notify {
        uint16_t type, combine_len;
        int32_t action, flags;
    } i;
    struct _io_notify_reply {
        uint32_t zero, flags;
    } o;
} io_notify_t;
typedef union {
    struct _io_sync {
        uint16_t type, combine_len;
        uint32_t flag;
    } i;
} io_sync_t;
typedef union {
    struct _io_space {
        uint16_t type, combine_len, subtype;
        short whence;
        uint64_t start, len;
    } i;
    uint64_t o;
} io_space_t;
typedef union {
    struct _io_pathconf {
        uint16_t type, combine_len;
        short name;
        uint16_t zero;
    } i;
} io_pathconf_t;
typedef union {
    struct _io_fdinfo {
        uint16_t type, combine_len;
        uint32_t flags, path_len, reserved;
    } i;
} io_fdinfo_t;
typedef struct _pulse io_pulse_t;

/* Nothing here reads past the start of these. */
#define STANDIN_UNREAD(name)                                                                                 \
    typedef union {                                                                                          \
        struct _io_##name {                                                                                  \
            uint16_t type, combine_len;                                                                      \
        } i;                                                                                                 \
    } io_##name##_t
STANDIN_UNREAD(acl);
STANDIN_UNREAD(chmod);
STANDIN_UNREAD(chown);
STANDIN_UNREAD(close);
STANDIN_UNREAD(dup);
STANDIN_UNREAD(lock);
STANDIN_UNREAD(mmap);
STANDIN_UNREAD(msg);
STANDIN_UNREAD(openfd);
STANDIN_UNREAD(power);
STANDIN_UNREAD(shutdown);
STANDIN_UNREAD(utime);

struct _io_combine {
    uint16_t type, combine_len;
};

#define STANDIN_NBYTES(message, long_type)                                                                   \
    ((message)->i.nbytes | ((message)->i.type == (long_type) ? (size_t)(message)->i64.nbytes_hi << 32 : 0))
#define _IO_READ_GET_NBYTES(message) STANDIN_NBYTES(message, _IO_READ64)
#define _IO_WRITE_GET_NBYTES(message) STANDIN_NBYTES(message, _IO_WRITE64)

#endif
