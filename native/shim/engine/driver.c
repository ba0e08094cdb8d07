#include "driver.h"

#include <fcntl.h>

#include "../base/system.h"
#include "backend.h"

struct handle *handle_create(uint64_t number)
{
    struct handle *handle = shim_zeroed(sizeof *handle);
    handle->number = number;
    handle->fd = -1;
    handle->references = 1;
    return handle;
}

struct handle *handle_keep(struct handle *handle)
{
    handle->references++;
    return handle;
}

void handle_release(struct handle *handle)
{
    if (--handle->references > 0)
        return;
    if (handle->fd >= 0)
        close(handle->fd);
    free(handle);
}

/* A client can change O_NONBLOCK without the shim being told, so each request carries it. */
static void match_blocking(struct handle *handle, bool nonblocking)
{
    if (atomic_exchange(&handle->nonblocking, nonblocking) == nonblocking)
        return;
    int flags = fcntl(handle->fd, F_GETFL);
    if (flags >= 0)
        fcntl(handle->fd, F_SETFL, nonblocking ? flags | O_NONBLOCK : flags & ~O_NONBLOCK);
}

static int64_t forward(struct request *request)
{
    struct handle *handle = request->handle;
    switch (request->op) {
    case OP_OPEN:
        if ((handle->fd = backend_open(request)) < 0)
            return -1;
        handle->nonblocking = request->nonblocking;
        handle->seekable = lseek(handle->fd, 0, SEEK_CUR) >= 0;
        return 0;
    case OP_READ:
        match_blocking(handle, request->nonblocking);
        return request->positioned ? pread(handle->fd, request->out, request->out_capacity, request->offset)
                                   : read(handle->fd, request->out, request->out_capacity);
    case OP_WRITE:
        match_blocking(handle, request->nonblocking);
        return request->positioned ? pwrite(handle->fd, request->in, request->in_length, request->offset)
                                   : write(handle->fd, request->in, request->in_length);
    case OP_DEVCTL:
        return backend_devctl(request);
    default:
        return handle ? fstat(handle->fd, &request->status) : backend_stat(&request->status);
    }
}

void driver_call(struct request *request)
{
    int64_t result = forward(request);
    if (result < 0)
        request->error = errno;
    else if (request->op != OP_DEVCTL)
        request->result = result;
    if (request->op == OP_READ && result > 0)
        request->out_length = (size_t)result < request->out_capacity ? (size_t)result : request->out_capacity;
}
