/* FUSE carries at most 256 pages at once, so one read of 1 MiB arrives in one piece or two, depending on
 * where its buffer lies. Rules and traces must see the client's call, so the first piece serves all of it. */
#include "backend_linux.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "../base/payloads.h"
#include "../base/system.h"
#include "../engine/engine.h"
#include "../engine/readiness.h"
#include "../traces/recorder.h"

/* What is left of a call whose first piece has been answered. */
struct rest {
    const struct handle *handle;
    pid_t tid;
    enum op op;
    uint8_t *data;
    size_t capacity, done, total, asked;
    uint64_t offset;    /* of the call's start */
    atomic_int replies; /* those being sent, since the next piece may come before a reply has returned */
    struct rest *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct rest *rests;

/* Takes the rest of a thread's last call. A `tid` of 0 stands for any thread, and OP_ANY for any call. */
static struct rest *take_rest(const struct handle *handle, pid_t tid, enum op op)
{
    pthread_mutex_lock(&lock);
    struct rest **link = &rests, *rest;
    while ((rest = *link) &&
           (rest->handle != handle || (tid && rest->tid != tid) || (op != OP_ANY && rest->op != op)))
        link = &rest->next;
    if (rest)
        *link = rest->next;
    pthread_mutex_unlock(&lock);
    return rest;
}

static void free_rest(struct rest *rest)
{
    if (rest->replies-- > 0)
        return;
    payload_free(rest->data, rest->capacity);
    free(rest);
}

void transfer_forget(const struct handle *handle)
{
    for (struct rest *rest; (rest = take_rest(handle, 0, OP_ANY));)
        free_rest(rest);
}

/* The kernel asks for no more pieces once the client's buffer faults, so a rest may be from an earlier call.
 * What a stream gave is then kept for the next read, and what a file gave is dropped. */
static struct rest *rest_for(const struct request *request, const struct piece *piece)
{
    bool is_file = request->handle->seekable;
    struct rest *rest = take_rest(request->handle, piece->tid, is_file ? OP_ANY : request->op);
    if (rest && is_file && (rest->op != request->op || rest->offset + rest->done != piece->wire->offset)) {
        free_rest(rest);
        return NULL;
    }
    return rest;
}

static void reply(const struct piece *piece, enum op op, int error, const uint8_t *data, size_t length)
{
    uint32_t written[2] = {(uint32_t)length, 0};
    if (op == OP_READ)
        fuse_reply(piece->unique, error, data, length, NULL, 0);
    else
        fuse_reply(piece->unique, error, written, sizeof written, NULL, 0);
}

static void reply_from(struct rest *rest, const struct piece *piece)
{
    size_t left = rest->total - rest->done, length = left < piece->wire->size ? left : piece->wire->size;
    const uint8_t *data = rest->data + rest->done;
    enum op op = rest->op;
    rest->done += length;
    /* The kernel asks for another piece only after a full one. */
    bool goes_on = length == piece->wire->size && rest->done < rest->asked;
    if (goes_on) {
        rest->replies++;
        pthread_mutex_lock(&lock);
        rest->next = rests;
        rests = rest;
        pthread_mutex_unlock(&lock);
    }
    reply(piece, op, 0, data, length);
    free_rest(rest);
}

/* The client's whole call, when this piece is only its start. */
static struct rest *whole_call(const struct request *request, const struct piece *piece)
{
    uint64_t given[CALL_ARGUMENTS];
    if (piece->wire->size <= piece->largest_whole)
        return NULL;
    long call = caller_call(piece->tid, given);
    if (request->op == OP_READ ? call != SYS_read && call != SYS_pread64
                               : call != SYS_write && call != SYS_pwrite64) {
        recorder_note("a large %s by pid %d may count as several: its whole length cannot be seen.",
                      OP_NAMES[request->op], request->pid);
        return NULL;
    }
    if (given[2] <= piece->wire->size)
        return NULL;
    struct rest *rest = shim_zeroed(sizeof *rest);
    *rest = (struct rest){request->handle, piece->tid, request->op, .asked = given[2],
                          .offset = piece->wire->offset};
    rest->total = rest->capacity = rest->asked < MAX_PAYLOAD ? rest->asked : MAX_PAYLOAD;
    if (request->op == OP_READ)
        return rest;
    rest->data = payload_allocate(&rest->capacity, true);
    if (rest->capacity == rest->total && caller_peek(piece->tid, given[1], rest->data, rest->total))
        return rest;
    free_rest(rest);
    return NULL;
}

/* An edge-triggered epoll asks again only after a notice, so a client that drained the driver needs one. */
static void watch_after_eagain(const struct request *request)
{
    if (request->error == EAGAIN && __atomic_load_n(&request->handle->native, __ATOMIC_RELAXED))
        readiness_watch(request->handle, request->op == OP_READ ? POLLIN : POLLOUT);
}

void transfer_serve(struct request *request, const struct piece *piece)
{
    struct rest *rest = rest_for(request, piece);
    if (rest) {
        reply_from(rest, piece);
        return;
    }
    rest = whole_call(request, piece);
    size_t length = rest ? rest->total : piece->wire->size;
    bool is_stream = !request->handle->seekable;
    request->nonblocking = piece->wire->file_flags & O_NONBLOCK;
    request->positioned = !is_stream;
    request->offset = (int64_t)piece->wire->offset;
    if (request->op == OP_READ) {
        request->out_capacity = length;
        request->waiting = is_stream && !request->nonblocking ? length_update(false) : 0;
    } else {
        request->in = rest ? rest->data : (const uint8_t *)(piece->wire + 1);
        request->in_length = length;
    }
    engine_serve(request);
    watch_after_eagain(request);
    /* The kernel adds an appending write to the length, unless that has grown meanwhile. */
    if (is_stream)
        length_update(request->op == OP_WRITE && request->handle->appends);
    if (rest && request->out) {
        rest->data = request->out;
        rest->capacity = request->out_capacity;
        request->out = NULL;
    }
    if (rest && !request->error && request->result) {
        rest->total = (size_t)request->result;
        reply_from(rest, piece);
        return;
    }
    reply(piece, request->op, request->error, request->out, (size_t)request->result);
    payload_free(request->out, request->out_capacity);
    if (rest)
        free_rest(rest);
}
