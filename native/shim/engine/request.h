/* A client's request, in terms that both systems share. */
#ifndef SHIM_REQUEST_H
#define SHIM_REQUEST_H

#include "../base/shim.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/stat.h>

/* A larger read or write is cut to this, which a client sees as a short one. */
#define MAX_PAYLOAD (16 * MIB)
/* Requests that may wait at once. Each holds a thread; one more is refused with EBUSY. */
#define MAX_WAITING 128

enum op { OP_OPEN, OP_READ, OP_WRITE, OP_DEVCTL, OP_STAT, OP_ANY };
extern const char *const OP_NAMES[OP_ANY + 1];

/* One open by a client, with its own open of the driver. */
struct handle {
    uint64_t number;
    int fd; /* -1 in a replay */
    bool seekable;
    atomic_bool nonblocking;
    atomic_int references;
    struct recorded_open *recorded;
    void *native; /* the back end's */
};

struct request {
    enum op op;
    uint64_t id; /* how the back end's interruptions name it */
    pid_t pid;
    struct handle *handle; /* made by an open; NULL for a stat by path */
    int open_flags;
    bool nonblocking, positioned;
    int64_t offset;
    uint32_t cmd;
    const uint8_t *in;
    size_t in_length;
    uint8_t *out;
    size_t out_capacity;
    void *native; /* the back end's */

    int error;
    int64_t result; /* a count of bytes, or a devctl's return value */
    size_t out_length;
    struct stat status;
    char departure[160]; /* how this request differs from the replayed trace */

    /* Only the engine uses these, under its lock. */
    pthread_t thread;
    bool interrupted;
    struct request *next;
};

#endif
