/* The messages that a resource manager gets. */
#ifndef NEUTRINO_SYS_IOMSG_H
#define NEUTRINO_SYS_IOMSG_H

#include <fcntl.h>
#include <sys/ftype.h>
#include <sys/iomgr.h>
#include <sys/neutrino.h>
#include <sys/stat.h>

enum _msg_bases { _IO_BASE = 0x100, _IO_MAX = 0x1ff };

#define _IO_CONNECT 0x100
#define _IO_READ 0x101
#define _IO_WRITE 0x102
#define _IO_STAT 0x104
#define _IO_NOTIFY 0x105
#define _IO_DEVCTL 0x106
#define _IO_PATHCONF 0x108
#define _IO_LSEEK 0x109
#define _IO_CHMOD 0x10a
#define _IO_CHOWN 0x10b
#define _IO_UTIME 0x10c
#define _IO_OPENFD 0x10d
#define _IO_FDINFO 0x10e
#define _IO_LOCK 0x10f
#define _IO_SPACE 0x110
#define _IO_SHUTDOWN 0x111
#define _IO_MMAP 0x112
#define _IO_MSG 0x113
#define _IO_DUP 0x115
#define _IO_CLOSE 0x116
#define _IO_SYNC 0x119
#define _IO_READ64 0x11e
#define _IO_WRITE64 0x11f
#define _IO_COMBINE_FLAG 0x8000

#define _IO_CONNECT_COMBINE 0
#define _IO_CONNECT_COMBINE_CLOSE 1
#define _IO_CONNECT_OPEN 2

/* An `ioflag` is the flags of open(), with these in place of the access mode. */
#define _IO_FLAG_RD 1
#define _IO_FLAG_WR 2
#define _IO_FLAG_MASK 3

enum _io_msg_xtypes {
    _IO_XTYPE_NONE,
    _IO_XTYPE_READCOND,
    _IO_XTYPE_MQUEUE,
    _IO_XTYPE_OFFSET = 5,
    _IO_XTYPE_READDIR = 9,
    _IO_XTYPE_MASK = 0xff,
    _IO_XFLAG_DIR_EXTRA_HINT = 0x100,
    _IO_XFLAG_NONBLOCK = 0x4000,
    _IO_XFLAG_BLOCK = 0x8000
};

#define _NOTIFY_COND_INPUT 0x10000000
#define _NOTIFY_COND_OUTPUT 0x20000000
#define _NOTIFY_COND_OBAND 0x40000000
#define _NOTIFY_COND_MASK 0x70000000
#define _NOTIFY_DATA_MASK 0x0fffffff
#define _NOTIFY_ACTION_TRANARM 0
#define _NOTIFY_ACTION_CONDARM 1
#define _NOTIFY_ACTION_POLL 2
#define _NOTIFY_ACTION_POLLARM 3

#define _IO_READ_GET_NBYTES(message) ((size_t)(message)->i.nbytes)
#define _IO_WRITE_GET_NBYTES(message) ((size_t)(message)->i.nbytes)
#define _DEVCTL_DATA(header) ((void *)((char *)&(header) + sizeof(header)))
#define _IO_DEVCTL_DATA(message) _DEVCTL_DATA((message)->i)
#define _IO_INPUT_PAYLOAD(message) _DEVCTL_DATA((message)->i)
#define _IO_OUTPUT_PAYLOAD(message) _DEVCTL_DATA((message)->o)

struct _io_connect {
    uint16_t type, subtype;
    uint32_t file_type;
    uint16_t reply_max, entry_max;
    uint32_t reserved, handle, ioflag, mode;
    uint16_t sflag, access, dirfd, path_len;
    uint8_t eflag, extra_type;
    uint16_t extra_len;
    char path[1];
};
typedef union { struct _io_connect connect; } io_open_t;
typedef union { struct _io_connect connect; } io_unlink_t;
typedef union { struct _io_connect connect; } io_rename_t;
typedef union { struct _io_connect connect; } io_mknod_t;
typedef union { struct _io_connect connect; } io_readlink_t;
typedef union { struct _io_connect connect; } io_link_t;
typedef union { struct _io_connect connect; } io_mount_t;
typedef union _io_rename_extra { char path[1]; } io_rename_extra_t;
typedef union _io_link_extra { void *ocb; char path[1]; } io_link_extra_t;
typedef struct _io_mount_extra io_mount_extra_t;
typedef struct _pulse io_pulse_t;

struct _io_combine { uint16_t type, combine_len; };

struct _io_read { uint16_t type, combine_len; uint32_t nbytes, xtype, zero; };
struct _io_read64 { uint16_t type, combine_len; uint32_t nbytes, xtype, nbytes_hi; };
typedef union { struct _io_read i; struct _io_read64 i64; } io_read_t;

struct _io_write { uint16_t type, combine_len; uint32_t nbytes, xtype, zero; };
struct _io_write64 { uint16_t type, combine_len; uint32_t nbytes, xtype, nbytes_hi; };
typedef union { struct _io_write i; struct _io_write64 i64; } io_write_t;

struct _xtype_offset { int64_t offset; };

struct _io_close { uint16_t type, combine_len; };
typedef union { struct _io_close i; } io_close_t;

struct _io_stat { uint16_t type, combine_len; uint32_t format; };
typedef union { struct _io_stat i; struct stat o; } io_stat_t;

struct _io_notify { uint16_t type, combine_len; int32_t action, flags; struct sigevent event; };
struct _io_notify_reply { uint32_t zero, flags; };
typedef union { struct _io_notify i; struct _io_notify_reply o; } io_notify_t;

struct _io_devctl { uint16_t type, combine_len; int32_t dcmd; uint32_t nbytes; int32_t zero; };
struct _io_devctl_reply { uint32_t zero; int32_t ret_val; uint32_t nbytes; int32_t zero2; };
typedef union { struct _io_devctl i; struct _io_devctl_reply o; } io_devctl_t;

struct _io_lseek { uint16_t type, combine_len; short whence; uint16_t flags; uint64_t offset; };
typedef union { struct _io_lseek i; uint64_t o; } io_lseek_t;

struct _io_chmod { uint16_t type, combine_len; mode_t mode; };
typedef union { struct _io_chmod i; } io_chmod_t;

struct _io_chown { uint16_t type, combine_len; int32_t gid, uid; };
typedef union { struct _io_chown i; } io_chown_t;

struct _io_space { uint16_t type, combine_len, subtype; short whence; uint64_t start, len; };
typedef union { struct _io_space i; uint64_t o; } io_space_t;

struct _io_sync { uint16_t type, combine_len; uint32_t flag; };
typedef union { struct _io_sync i; } io_sync_t;

struct _io_msg { uint16_t type, combine_len, mgrid, subtype; };
typedef union { struct _io_msg i; } io_msg_t;

/* No call of Linux becomes one of these. They are here so that a table of handlers compiles. */
struct _io_pathconf { uint16_t type, combine_len; short name; };
typedef union { struct _io_pathconf i; } io_pathconf_t;
struct _io_utime { uint16_t type, combine_len; };
typedef union { struct _io_utime i; } io_utime_t;
struct _io_openfd { uint16_t type, combine_len; uint32_t ioflag; };
typedef union { struct _io_openfd i; } io_openfd_t;
struct _io_fdinfo { uint16_t type, combine_len; uint32_t flags, path_len; };
typedef union { struct _io_fdinfo i; } io_fdinfo_t;
struct _io_lock { uint16_t type, combine_len; uint32_t subtype, nbytes; };
typedef union { struct _io_lock i; } io_lock_t;
struct _io_shutdown { uint16_t type, combine_len; };
typedef union { struct _io_shutdown i; } io_shutdown_t;
struct _io_mmap { uint16_t type, combine_len; uint32_t prot; uint64_t offset; };
typedef union { struct _io_mmap i; } io_mmap_t;
struct _io_dup { uint16_t type, combine_len; };
typedef union { struct _io_dup i; } io_dup_t;
struct _io_power { uint16_t type, combine_len; };
typedef union { struct _io_power i; } io_power_t;
struct _io_acl { uint16_t type, combine_len; };
typedef union { struct _io_acl i; } io_acl_t;

__BEGIN_NEUTRINO
int ionotify(int fd, int action, int conditions, const struct sigevent *event);
__END_NEUTRINO

#endif
