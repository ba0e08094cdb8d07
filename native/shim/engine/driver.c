#include "driver.h"

#include <fcntl.h>
#include <termios.h>

#include "../base/system.h"
#include "backend.h"

static atomic_uint hangups;
static _Atomic uint64_t silences_ended_us;

struct handle *handle_create(uint64_t number)
{
    struct handle *handle = shim_zeroed(sizeof *handle);
    handle->number = number;
    handle->fd = -1;
    handle->references = 1;
    handle->hangups_before = hangups;
    handle->recorded_input = -1;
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
    free(handle->unsent);
    free(handle);
}

void driver_hang_up(void)
{
    hangups++;
}

bool handle_is_hung_up(const struct handle *handle)
{
    return handle->hangups_before != hangups;
}

uint32_t handle_silence_ms(const struct handle *handle, enum direction direction)
{
    uint64_t until_us = handle->silent_until_us[direction], now_us = until_us ? clock_us() : 0;
    bool is_silent = until_us > now_us && handle->silent_since_us[direction] > silences_ended_us;
    return is_silent ? (uint32_t)((until_us - now_us + 999) / 1000) : 0;
}

void driver_end_silences(void)
{
    silences_ended_us = clock_us();
}

static void note_read_timeout(struct handle *handle)
{
    struct termios settings;
    handle->has_read_timeout =
        tcgetattr(handle->fd, &settings) == 0 && !(settings.c_lflag & ICANON) && settings.c_cc[VMIN] == 0;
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
        if (backend_may_be_terminal())
            note_read_timeout(handle);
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
        if (backend_devctl(request) < 0)
            return -1;
        if (request->named && request->named->kind == SETS_TERMINAL)
            note_read_timeout(handle);
        return 0;
    case OP_FSYNC:
    case OP_CLOSE:
        return backend_flush(request);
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
