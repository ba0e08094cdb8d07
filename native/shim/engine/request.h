/* A client's request, in terms that both systems share. */
#ifndef SHIM_REQUEST_H
#define SHIM_REQUEST_H

#include "../base/bytes.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

/* A larger read or write is cut to this, which a client sees as a short one. */
#define MAX_PAYLOAD (16 * MIB)
/* Requests that may wait at once. Each holds a thread; one more is refused with EBUSY. */
#define MAX_WAITING 128

enum op { OP_OPEN, OP_READ, OP_WRITE, OP_DEVCTL, OP_STAT, OP_FSYNC, OP_CLOSE, OP_POLL, OP_ANY };
extern const char *const OP_NAMES[OP_ANY + 1];

enum direction { INPUT, OUTPUT, DIRECTIONS };

/* One open by a client, with its own open of the driver. */
struct handle {
    uint64_t number;
    int fd; /* -1 in a replay with no driver */
    bool seekable, appends;
    atomic_bool nonblocking;
    atomic_bool has_read_timeout; /* a terminal whose reads return in time, with or without data */
    atomic_int references;
    unsigned hangups_before;
    _Atomic uint64_t silent_since_us[DIRECTIONS], silent_until_us[DIRECTIONS]; /* by a rule */
    _Atomic uint64_t unready_until_us[DIRECTIONS];                             /* as in the replayed trace */
    struct recorded_open *recorded;
    atomic_long recorded_input; /* the length of the next read in the replayed trace, or -1 */
    struct unsent *unsent;      /* the guard's: one block, under its lock */
    void *native;               /* the back end's */
};

struct request {
    enum op op;
    uint64_t id; /* how the back end's interruptions name it */
    pid_t pid, tid;
    struct handle *handle; /* made by an open; NULL for a stat by path */
    int open_flags;
    mode_t created_mode;
    bool nonblocking, positioned;
    int64_t offset;
    uint32_t cmd;
    const struct command_name *named; /* NULL for a command that has no name */
    uint64_t argument;                /* of an ioctl that takes a plain number */
    short events;                     /* of a poll */
    enum direction direction;
    size_t waiting; /* of a read: the bytes that were known to wait */
    const uint8_t *in;
    size_t in_length;
    uint8_t *out; /* the engine allocates a read's, and the back end frees it with payload_free */
    size_t out_capacity;
    void *native; /* the back end's */

    int error;
    int64_t result; /* a count of bytes, a devctl's return value, or the events that are ready */
    size_t out_length;
    struct stat status;
    char departure[160]; /* how this request differs from the replayed trace */

    /* Only the engine uses these, under its lock. */
    pthread_t thread;
    bool interrupted;
    struct request *next;
};

/* Copies what the client asked, with no answer. The engine's own fields belong to other threads too. */
static inline struct request request_copy(const struct request *request)
{
    struct request copy = {0};
    memcpy(&copy, request, offsetof(struct request, error));
    return copy;
}

#endif
