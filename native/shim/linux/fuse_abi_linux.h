/* The part of the FUSE wire format that the shim speaks. musl has no kernel headers to take it from. */
#ifndef SHIM_FUSE_ABI_H
#define SHIM_FUSE_ABI_H

#include <stdint.h>

enum { WIRE_MAJOR = 7, WIRE_MINOR = 31 };

enum {
    WIRE_FORGET = 2,
    WIRE_GETATTR = 3,
    WIRE_SETATTR = 4,
    WIRE_OPEN = 14,
    WIRE_READ = 15,
    WIRE_WRITE = 16,
    WIRE_STATFS = 17,
    WIRE_RELEASE = 18,
    WIRE_FSYNC = 20,
    WIRE_FLUSH = 25,
    WIRE_INIT = 26,
    WIRE_ACCESS = 34,
    WIRE_INTERRUPT = 36,
    WIRE_IOCTL = 39,
    WIRE_POLL = 40,
    WIRE_BATCH_FORGET = 42,
    WIRE_FALLOCATE = 43,
};

enum { INIT_ATOMIC_TRUNCATE = 1 << 3, INIT_BIG_WRITES = 1 << 5, INIT_MAX_PAGES = 1 << 22 };
enum { INIT_HAS_MORE_FLAGS = 1 << 30, MORE_SHARED_MAPPINGS = 1 << 4 };
enum { OPENED_DIRECT = 1 << 0, OPENED_STREAM = 1 << 4, OPENED_PARALLEL_WRITES = 1 << 6 };
enum { SET_MODE_OR_OWNER = 7, SET_SIZE = 1 << 3, SET_HAS_HANDLE = 1 << 6 };
enum { POLL_WANTS_NOTICE = 1, NOTICE_OF_POLL = 1, NOTICE_OF_CHANGE = 2, NOTICE_OF_DATA = 4 };

struct wire_request {
    uint32_t length, opcode;
    uint64_t unique, node;
    uint32_t uid, gid, tid, unused;
};

struct wire_reply {
    uint32_t length;
    int32_t error;
    uint64_t unique;
};

struct wire_init {
    uint32_t major, minor, readahead, flags;
    /* Only the reply has the rest. */
    uint16_t background, congestion;
    uint32_t max_write, time_granularity;
    uint16_t max_pages, alignment;
    uint32_t more_flags, unused[7];
};

struct wire_attributes {
    uint64_t valid_s;
    uint32_t valid_ns, unused;
    uint64_t inode, size, blocks, atime, mtime, ctime;
    uint32_t atime_ns, mtime_ns, ctime_ns, mode, links, uid, gid, rdev, block_size, flags;
};

struct wire_setattr {
    uint32_t valid, unused;
    uint64_t handle, size;
};

struct wire_opened {
    uint64_t handle;
    uint32_t flags, unused;
};

/* A read, or a write with its data after it. */
struct wire_transfer {
    uint64_t handle, offset;
    uint32_t size, transfer_flags;
    uint64_t lock_owner;
    uint32_t file_flags, unused;
};

struct wire_ioctl {
    uint64_t handle;
    uint32_t flags, cmd;
    uint64_t argument;
    uint32_t in_size, out_size;
};

struct wire_poll {
    uint64_t handle, kernel_handle;
    uint32_t flags, events;
};

#endif
