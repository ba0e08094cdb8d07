/* FUSE carries at most 256 pages at once, so one read of 1 MiB arrives in one piece or two, depending on
 * where its buffer lies. Rules and traces must see the client's call, so the first piece serves all of it. */
#include "backend_linux.h"

#include <fcntl.h>
#include <poll.h>

#include "../base/system.h"
#include "../engine/engine.h"
#include "../engine/readiness.h"
#include "../traces/recorder.h"

/* What is left of a call whose first piece has been answered. */
struct rest {
    const struct handle *handle;
    pid_t tid;
    uint8_t *data; /* of a read */
    size_t done, total, asked;
    struct rest *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct rest *rests;

/* A `tid` of 0 stands for any. */
static struct rest *take_rest(const struct handle *handle, pid_t tid)
{
    pthread_mutex_lock(&lock);
    struct rest **link = &rests;
    while (*link && ((*link)->handle != handle || (tid && (*link)->tid != tid)))
        link = &(*link)->next;
    struct rest *rest = *link;
    if (rest)
        *link = rest->next;
    pthread_mutex_unlock(&lock);
    return rest;
}

static void free_rest(struct rest *rest)
{
    free(rest->data);
    free(rest);
}

void transfer_forget(const struct handle *handle)
{
    for (struct rest *rest; (rest = take_rest(handle, 0));)
        free_rest(rest);
}

static void reply(const struct piece *piece, enum op op, int error, const uint8_t *data, size_t length)
{
    uint32_t written[2] = {(uint32_t)length, 0};
    if (op == OP_READ)
        fuse_reply(piece->unique, error, data, length, NULL, 0);
    else
        fuse_reply(piece->unique, error, written, sizeof written, NULL, 0);
}

static void reply_from(struct rest *rest, const struct piece *piece, enum op op, struct bytes *buffer)
{
    size_t left = rest->total - rest->done, length = left < piece->wire->size ? left : piece->wire->size;
    /* A copy, since the next piece may free the rest before this reply has returned. */
    uint8_t *data = (uint8_t *)bytes_reserve(buffer, length);
    if (op == OP_READ)
        memcpy(data, rest->data + rest->done, length);
    rest->done += length;
    /* The kernel asks for another piece only after a full one. */
    if (length == piece->wire->size && rest->done < rest->asked) {
        pthread_mutex_lock(&lock);
        rest->next = rests;
        rests = rest;
        pthread_mutex_unlock(&lock);
    } else {
        free_rest(rest);
    }
    reply(piece, op, 0, data, length);
}

/* The client's whole call, when this piece is only its start. */
static struct rest *whole_call(const struct request *request, const struct piece *piece)
{
    uint64_t address;
    size_t asked;
    if (piece->wire->size <= piece->largest_whole)
        return NULL;
    if (!caller_transfer(piece->tid, request->op, &address, &asked)) {
        recorder_note("a large %s by pid %d may count as several: its whole length cannot be seen.",
                      OP_NAMES[request->op], request->pid);
        return NULL;
    }
    if (asked <= piece->wire->size)
        return NULL;
    struct rest *rest = shim_zeroed(sizeof *rest);
    *rest = (struct rest){.handle = request->handle, .tid = piece->tid, .asked = asked};
    rest->total = asked < MAX_PAYLOAD ? asked : MAX_PAYLOAD;
    rest->data = shim_resize(NULL, rest->total);
    if (request->op == OP_READ || caller_peek(piece->tid, address, rest->data, rest->total))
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

void transfer_serve(struct request *request, const struct piece *piece, struct bytes *buffer)
{
    struct rest *rest = take_rest(request->handle, piece->tid);
    if (rest) {
        reply_from(rest, piece, request->op, buffer);
        return;
    }
    rest = whole_call(request, piece);
    size_t length = rest ? rest->total : piece->wire->size;
    request->nonblocking = piece->wire->file_flags & O_NONBLOCK;
    request->positioned = request->handle->seekable;
    request->offset = (int64_t)piece->wire->offset;
    if (request->op == OP_READ) {
        request->out = rest ? rest->data : (uint8_t *)bytes_reserve(buffer, length);
        request->out_capacity = length;
    } else {
        request->in = rest ? rest->data : (const uint8_t *)(piece->wire + 1);
        request->in_length = length;
    }
    engine_serve(request);
    watch_after_eagain(request);
    if (rest && !request->error) {
        rest->total = (size_t)request->result;
        reply_from(rest, piece, request->op, buffer);
        return;
    }
    reply(piece, request->op, request->error, request->out, (size_t)request->result);
    if (rest)
        free_rest(rest);
}
