/* What the library and the broker say to each other.
 *
 * The broker plays the kernel for one world: a run and its services. It listens on an abstract socket of the
 * type SOCK_SEQPACKET. A connection begins with a line of text, "VERSION SECRET ROLE [ARGUMENT]", in which a
 * process of the broker's own user may give "-" for the secret:
 *
 *   thread TID      Each later packet is a call, and gets one answer.
 *   member          The world lasts while one of these is open. The answer is "SECRET HAS_PATHS". Each later
 *                   packet is answered with the messages that were in flight when their servers ended.
 *   await NAME      Answered once the name is attached.
 *   state TID PATH  Answered with "STATE PEER_PID SECONDS_LEFT TEXT", or "-" if the thread waits for no
 *                   message. TEXT describes the message, or in RECEIVE is the chid. PATH is the file that
 *                   the thread is writing to or opening, if any.
 */
#ifndef NEUTRINO_PROTOCOL_H
#define NEUTRINO_PROTOCOL_H

#include <sys/iomsg.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <stdbool.h>

#define PROTOCOL_VERSION 1
/* Holds "NAME:SECRET". */
#define WORLD_VARIABLE "QNX_WORKBENCH_WORLD"
/* Holds the pid of the command that was started in the world. */
#define COMMAND_VARIABLE "QNX_WORKBENCH_WORLD_COMMAND"
#define DEFAULT_PRIORITY 10
#define MAX_PRIORITY 255
/* The sizes of a message queue on QNX, unless a program gives its own. */
#define QUEUE_LENGTH 1024
#define QUEUE_MESSAGE_BYTES 4096
#define MAX_MESSAGE_BYTES ((size_t)64 << 20)
/* More bytes or parts than these travel in a file. */
#define MAX_PACKET_BYTES ((size_t)96 << 10)
#define MAX_PACKET_PARTS 32
/* A coid from here on is a scoid. */
#define FIRST_SCOID (_NTO_SIDE_CHANNEL + 0x10000)
/* A resource manager's descriptor travels as a coid that is this plus the number of its open. */
#define OPENS INT32_MIN

/* Each names the fields of its packet, and after the arrow those of its answer. */
enum operation {
    CREATE_CHANNEL,   /* value: flags -> value: chid */
    DESTROY_CHANNEL,  /* id: chid */
    ATTACH,           /* pid, id: chid, value: a descriptor, or the lowest side channel -> value: coid */
    DETACH,           /* id: coid or scoid */
    DESCRIBE_SERVER,  /* id: coid -> value: that coid or the next, info */
    DESCRIBE_CLIENT,  /* id: scoid -> data: struct _client_info */
    SEND,             /* id: coid, room, data -> value: status, data */
    RECEIVE,          /* id: chid, code: whether pulses only, room -> value: rcvid, info, data */
    REPLY,            /* id: rcvid, value: status, data */
    FAIL,             /* id: rcvid, code: the error */
    READ,             /* id: rcvid, offset, room -> value: count, data */
    WRITE,            /* id: rcvid, offset, data -> value: count */
    DESCRIBE_MESSAGE, /* id: rcvid -> info */
    SEND_PULSE,       /* id: coid, priority, code, value */
    DELIVER_EVENT,    /* id: rcvid, code: whether only to verify, data: the event */
    REGISTER_EVENT,   /* id: coid or -1, data: the event -> value: handle */
    UNREGISTER_EVENT, /* id: handle */
    CREATE_TIMER,     /* id: clock, data: the event -> value: timer */
    DESTROY_TIMER,    /* id: timer */
    SET_TIMER,        /* id: timer, code: flags, data: struct _itimer, or none to ask -> data: the old one */
    SET_TIMEOUT,      /* id: clock, code: states, value: nanoseconds */
    SET_PRIORITY,     /* priority, as in every packet */
    ATTACH_NAME,      /* id: chid, data: the name */
    DETACH_NAME,      /* value: what ATTACH_NAME gave */
    OPEN_NAME,        /* data: the name -> value: coid */
    MOUNT_PATH,       /* data: the path -> data: where it is mounted, or why it cannot be */
    ATTACH_PATH,      /* id: chid, value: handle, code: flags, data: the path -> data: why it cannot be */
    DETACH_PATH,      /* value: handle */
    TAKE_OVER,        /* pid: the parent, whose channels, connections and timers the caller gets */
    /* These two come during a call, and have no answer of their own. */
    INTERRUPT,        /* A signal came. */
    GIVE_UP,          /* The thread will not read its call's answer, so what that received is queued again. */
};

struct packet {
    uint8_t operation;
    bool answer_in_file;
    int16_t priority;
    int32_t error, code, pid;
    int64_t id, value;
    uint64_t offset, room;
    /* Of the data that follows, or that its file holds. */
    uint64_t size;
    struct _msg_info info;
};

/* Where a registered event keeps its handle, beyond QNX's members. */
#define EVENT_HANDLE_OFFSET 48

/* The status of an open's reply, if the file has a length. */
#define OPENED_SEEKABLE 1

/* The two ioctls of an attached path. native/shim/linux/neutrino_abi_linux.h has them too. */
#define IOCTL_IDENTIFY 0x8004e901u /* gives the open's number */
#define IOCTL_DEVCTL 0xc000e902u   /* with the size in the usual bits */
#define IOCTL_SIZE_BITS 0x3fff0000u

/* The data of IOCTL_DEVCTL starts with this. Linux reads a command's direction the other way round. */
struct carried_devctl {
    int32_t command, result;
    uint32_t sent, room;
};

/* These are linked into programs, which may have functions of the same names. */
#define world_address neutrino_world_address
#define world_connect neutrino_world_connect
#define parts_size neutrino_parts_size
#define pieces_add neutrino_pieces_add
#define pieces_read neutrino_pieces_read
#define packet_send neutrino_packet_send
#define packet_send_file neutrino_packet_send_file
#define packet_receive neutrino_packet_receive

/* Fills in the address of the world with this name, which may be followed by ":SECRET". */
socklen_t world_address(struct sockaddr_un *address, const char *name);
/* Connects and says the first line. Returns the socket, or -1. */
int world_connect(const char *name, const char *role);

size_t parts_size(const iov_t *parts, size_t count);
/* These return 0 or an errno value. A file holds pieces of data, each with its offset. */
int pieces_add(int *file, size_t offset, const void *data, size_t size);
int pieces_read(int file, const iov_t *parts, size_t count);
int packet_send(int socket, struct packet *packet, const iov_t *parts, size_t count);
int packet_send_file(int socket, const struct packet *packet, int file);
/* `file` is set if the data came in one, and to -1 otherwise. The end of the connection is ECONNABORTED. */
int packet_receive(int socket, struct packet *packet, const iov_t *parts, size_t count, int *file);

#endif
