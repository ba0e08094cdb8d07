/* The Linux back end: a FUSE file system of one file. Each thread serves the request that it read. */
#include "backend_linux.h"

#include <fcntl.h>
#include <poll.h>

#include "../base/system.h"
#include "../engine/driver.h"
#include "../engine/engine.h"
#include "../engine/readiness.h"
#include "../engine/waiting.h"
#include "../traces/recorder.h"

#define MAX_PAGES 256
#define RECEIVED (MIB + 4096)
/* Beyond those that may wait, some must stay free to hear of interruptions. */
#define MAX_THREADS (MAX_WAITING + 4)

static int listener;
static pid_t own_pid;
static atomic_size_t largest_whole;
static atomic_int threads, idle_threads;

static void reply_status(uint64_t unique, int error)
{
    fuse_reply(unique, error, NULL, 0, NULL, 0);
}

/* The body of each request about an open file starts with what the open's reply gave. */
static struct handle *handle_of(const void *body)
{
    return (struct handle *)(uintptr_t)*(const uint64_t *)body;
}

static void on_init(const struct wire_request *header, const struct wire_init *offer)
{
    struct wire_init init = {
        .major = WIRE_MAJOR, .minor = WIRE_MINOR, .max_write = MIB, .max_pages = MAX_PAGES};
    init.flags = offer->flags & (INIT_ATOMIC_TRUNCATE | INIT_BIG_WRITES | INIT_MAX_PAGES);
    largest_whole = ((init.flags & INIT_MAX_PAGES ? MAX_PAGES : 32) - 1) * 4096;
    fuse_reply(header->unique, 0, &init, sizeof init, NULL, 0);
}

static void reply_attributes(uint64_t unique, int error, const struct stat *status)
{
    /* The kernel would open a device itself, so the file has to be a regular one. */
    struct wire_attributes attributes = {
        .inode = 1,
        .size = (uint64_t)status->st_size,
        .blocks = ((uint64_t)status->st_size + 511) / 512,
        .atime = (uint64_t)status->st_atime,
        .mtime = (uint64_t)status->st_mtime,
        .ctime = (uint64_t)status->st_ctime,
        .mode = S_IFREG | (status->st_mode & 0777),
        .links = 1,
        /* A user namespace knows only its own user, and refuses writes to a file of any other. */
        .uid = mounted.serves_others ? status->st_uid : geteuid(),
        .gid = mounted.serves_others ? status->st_gid : getegid(),
        .block_size = 4096,
    };
    fuse_reply(unique, error, &attributes, sizeof attributes, NULL, 0);
}

static void on_getattr(struct request *request)
{
    request->op = OP_STAT;
    if (request->pid != own_pid)
        engine_serve(request);
    else if (backend_stat(&request->status) < 0)
        request->error = errno;
    reply_attributes(request->id, request->error, &request->status);
}

static void on_setattr(struct request *request, const struct wire_setattr *change)
{
    int fd = change->valid & SET_HAS_HANDLE ? handle_of(&change->handle)->fd : -1;
    if ((change->valid & SET_MODE_OR_OWNER) || !(change->valid & SET_SIZE) ||
        !(change->valid & SET_HAS_HANDLE)) {
        recorder_note("a change of mode, owner, times or length by pid %d was refused with EPERM.",
                      request->pid);
        request->error = EPERM;
    } else if ((fd >= 0 && ftruncate(fd, (off_t)change->size) < 0) || backend_stat(&request->status) < 0) {
        request->error = errno;
    }
    reply_attributes(request->id, request->error, &request->status);
}

static void on_open(struct request *request, const uint32_t *flags)
{
    struct wire_opened opened = {.flags = OPENED_DIRECT};
    request->op = OP_OPEN;
    request->open_flags = (int)*flags & (O_ACCMODE | O_APPEND | O_NONBLOCK | O_SYNC | O_TRUNC);
    request->nonblocking = *flags & O_NONBLOCK;
    engine_serve(request);
    if (!request->error) {
        opened.handle = (uintptr_t)request->handle;
        opened.flags |= request->handle->seekable ? 0 : OPENED_STREAM;
    }
    /* ENOSYS would make the kernel let every later open succeed unasked. */
    fuse_reply(request->id, request->error == ENOSYS ? ENXIO : request->error, &opened, sizeof opened, NULL,
               0);
}

static void on_poll(uint64_t unique, const struct wire_poll *poll)
{
    struct handle *handle = handle_of(poll);
    short wanted = (short)poll->events;
    uint32_t ready[2] = {(uint16_t)readiness_now(handle, wanted), 0};
    short awaited = wanted & (short)~ready[0];
    if ((poll->flags & POLL_WANTS_NOTICE) && !(ready[0] & (POLLERR | POLLHUP))) {
        __atomic_store_n(&handle->native, (void *)(uintptr_t)poll->kernel_handle, __ATOMIC_RELAXED);
        readiness_watch(handle, awaited);
    }
    fuse_reply(unique, 0, ready, sizeof ready, NULL, 0);
}

static void on_release(uint64_t unique, struct handle *handle)
{
    readiness_forget(handle);
    transfer_forget(handle);
    handle_release(handle);
    reply_status(unique, 0);
}

static void on_transfer(struct request *request, const struct wire_request *header, struct bytes *buffer)
{
    struct piece piece = {header->unique, (pid_t)header->tid, (const void *)(header + 1), largest_whole};
    request->op = header->opcode == WIRE_READ ? OP_READ : OP_WRITE;
    request->handle = handle_of(piece.wire);
    transfer_serve(request, &piece, buffer);
}

static void dispatch(const struct wire_request *header, struct bytes *buffer)
{
    static const uint64_t NO_BLOCKS[10];
    const void *body = header + 1;
    struct request request = {.id = header->unique, .native = (void *)header};
    request.pid = header->tid ? caller_process((pid_t)header->tid) : 0;
    neutrino_name_thread((pid_t)header->tid);
    switch (header->opcode) {
    case WIRE_INIT:
        on_init(header, body);
        break;
    case WIRE_GETATTR:
        on_getattr(&request);
        break;
    case WIRE_SETATTR:
        on_setattr(&request, body);
        break;
    case WIRE_OPEN:
        on_open(&request, body);
        break;
    case WIRE_READ:
    case WIRE_WRITE:
        on_transfer(&request, header, buffer);
        break;
    case WIRE_IOCTL:
        request.op = OP_DEVCTL;
        request.handle = handle_of(body);
        if (!neutrino_serve(&request, body))
            ioctl_serve(&request, (pid_t)header->tid, body);
        break;
    case WIRE_POLL:
        on_poll(request.id, body);
        break;
    case WIRE_FSYNC:
        reply_status(request.id, handle_of(body)->fd >= 0 && fsync(handle_of(body)->fd) < 0 ? errno : 0);
        break;
    case WIRE_RELEASE:
        on_release(request.id, handle_of(body));
        break;
    case WIRE_STATFS:
        fuse_reply(request.id, 0, NO_BLOCKS, sizeof NO_BLOCKS, NULL, 0);
        break;
    case WIRE_INTERRUPT:
        /* Another thread may only just have read the request. EAGAIN makes the kernel tell us again. */
        if (!waiting_interrupt(*(const uint64_t *)body))
            reply_status(request.id, EAGAIN);
        break;
    case WIRE_FORGET:
    case WIRE_BATCH_FORGET:
        break;
    case WIRE_FALLOCATE:
        recorder_note("a fallocate by pid %d was refused with EOPNOTSUPP.", request.pid);
        reply_status(request.id, EOPNOTSUPP);
        break;
    default:
        /* Flush, access, extended attributes and the like, for which the kernel has its own answer. */
        reply_status(request.id, ENOSYS);
    }
}

static void *serve_requests(void *unused);

static void add_thread(void)
{
    threads++;
    idle_threads++;
    thread_start(serve_requests, NULL);
}

static void *serve_requests(void *unused)
{
    struct wire_request *header = shim_resize(NULL, RECEIVED);
    struct bytes buffer = {0};
    for (;;) {
        if (read(mounted.fuse, header, RECEIVED) < 0) {
            if (errno == EINTR || errno == ENOENT)
                continue;
            break;
        }
        if (--idle_threads == 0 && threads < MAX_THREADS)
            add_thread();
        dispatch(header, &buffer);
        idle_threads++;
    }
    free(header);
    bytes_free(&buffer);
    return unused;
}

void backend_prepare(const struct attachment *attachment, struct stat *device)
{
    attached = attachment;
    own_pid = getpid();
    listener = control_listen(attachment->name);
    mounted = namespace_mount(attachment);
    if (backend_stat(device) < 0)
        shim_die(STATUS_CANNOT_ATTACH, "cannot stat %s: %s.", attachment->path, strerror(errno));
}

void backend_start(void)
{
    struct stat status;
    add_thread();
    /* Until the kernel has asked for the owner once, it refuses an ordinary user's open for writing. */
    if (stat(attached->path, &status) < 0)
        shim_die(STATUS_CANNOT_ATTACH, "the mount over %s does not answer: %s.", attached->path,
                 strerror(errno));
    control_start(listener);
}

void backend_stop(void)
{
    namespace_unmount();
}
