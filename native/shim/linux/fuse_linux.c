/* The Linux back end: a FUSE file system of one file. Each thread serves the request that it read. */
#include "backend_linux.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>

#include "../base/system.h"
#include "../engine/driver.h"
#include "../engine/engine.h"
#include "../engine/polls.h"
#include "../engine/readiness.h"
#include "../engine/waiting.h"
#include "../traces/recorder.h"

#define MAX_PAGES 256
/* Each thread has room for a piece of a write, which counts towards the shim's memory. */
#define MAX_WRITE (MIB / 4)
#define RECEIVED (MAX_WRITE + 4096)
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
        .major = WIRE_MAJOR, .minor = WIRE_MINOR, .max_write = MAX_WRITE, .max_pages = MAX_PAGES};
    /* An open that truncates by itself would make the kernel forget a device's length. */
    init.flags =
        offer->flags & ((mounted.is_device ? 0 : INIT_ATOMIC_TRUNCATE) | INIT_BIG_WRITES | INIT_MAX_PAGES);
    init.flags |= offer->flags & INIT_HAS_MORE_FLAGS;
    init.more_flags = mounted.is_device ? 0 : MORE_SHARED_MAPPINGS;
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
    static atomic_bool has_noted;
    request->op = OP_STAT;
    if (request->pid == own_pid)
        request->error = backend_stat(&request->status) < 0 ? errno : 0;
    else if (cover_is_of_missing_file())
        request->error = ENOENT;
    else
        engine_serve(request);
    if (request->pid != own_pid && !request->error && mounted.is_device && !atomic_exchange(&has_noted, true))
        recorder_note("stat or fstat told pid %d of a regular file, as Linux lets a shim show no other kind. "
                      "stdio then buffers a terminal's output by blocks, and not by lines.",
                      request->pid);
    length_update(true);
    reply_attributes(request->id, request->error, &request->status);
}

/* A device ignores O_TRUNC, and refuses ftruncate. */
static void truncate_device(struct request *request)
{
    if (caller_call(request->tid, (uint64_t[CALL_ARGUMENTS]){0}) == SYS_ftruncate)
        request->error = EINVAL;
    else if (backend_stat(&request->status) < 0)
        request->error = errno;
    request->status.st_size = (off_t)length_to_reply();
}

static void on_setattr(struct request *request, const struct wire_setattr *change)
{
    int fd = change->valid & SET_HAS_HANDLE ? handle_of(&change->handle)->fd : -1;
    if (mounted.is_device && (change->valid & SET_SIZE)) {
        truncate_device(request);
    } else if ((change->valid & SET_MODE_OR_OWNER) || !(change->valid & SET_SIZE) ||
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
        opened.flags |= request->handle->seekable ? 0 : OPENED_STREAM | OPENED_PARALLEL_WRITES;
        if (!request->handle->seekable)
            length_watch(request->handle);
    }
    /* ENOSYS would make the kernel let every later open succeed unasked. */
    fuse_reply(request->id, request->error == ENOSYS ? ENXIO : request->error, &opened, sizeof opened, NULL,
               0);
}

static void on_poll(struct request *request, const struct wire_poll *poll)
{
    struct handle *handle = request->handle = handle_of(poll);
    request->op = OP_POLL;
    request->events = (short)poll->events;
    request->direction =
        request->events & events_of(OUTPUT) && !(request->events & events_of(INPUT)) ? OUTPUT : INPUT;
    uint32_t ready[2] = {(uint16_t)polls_ask(request), 0};
    if ((poll->flags & POLL_WANTS_NOTICE) && !(ready[0] & (POLLERR | POLLHUP))) {
        __atomic_store_n(&handle->native, (void *)(uintptr_t)poll->kernel_handle, __ATOMIC_RELAXED);
        readiness_watch(handle, request->events & (short)~ready[0]);
    }
    length_update(false);
    /* epoll asks as a descriptor is added. Only a notice makes it ask from the wait, whose limit matters. */
    if (handle_silence_ms(handle, request->direction) &&
        caller_call(request->tid, (uint64_t[CALL_ARGUMENTS]){0}) == SYS_epoll_ctl)
        backend_became_ready(handle, 0);
    fuse_reply(request->id, 0, ready, sizeof ready, NULL, 0);
}

/* A process that ends or execs flushes its descriptors too, and would never hear of an error. */
static void on_flush(struct request *request, enum op op, struct handle *handle)
{
    request->op = op;
    request->handle = handle;
    if (op == OP_FSYNC || caller_call(request->tid, (uint64_t[CALL_ARGUMENTS]){0}) == SYS_close)
        engine_serve(request);
    /* After ENOSYS the kernel would never ask again. */
    reply_status(request->id, request->error == ENOSYS ? EINVAL : request->error);
}

static void on_release(uint64_t unique, struct handle *handle)
{
    readiness_forget(handle);
    polls_end(handle);
    length_forget(handle);
    transfer_forget(handle);
    handle_release(handle);
    reply_status(unique, 0);
}

static void on_transfer(struct request *request, const struct wire_request *header)
{
    struct piece piece = {header->unique, (pid_t)header->tid, (const void *)(header + 1), largest_whole};
    request->op = header->opcode == WIRE_READ ? OP_READ : OP_WRITE;
    request->handle = handle_of(piece.wire);
    if (request->op == OP_WRITE && piece.largest_whole >= MAX_WRITE)
        piece.largest_whole = MAX_WRITE - 1;
    transfer_serve(request, &piece);
}

static void dispatch(const struct wire_request *header)
{
    static const uint64_t NO_BLOCKS[10];
    const void *body = header + 1;
    struct request request = {.id = header->unique, .tid = (pid_t)header->tid, .native = (void *)header};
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
        on_transfer(&request, header);
        break;
    case WIRE_IOCTL:
        request.op = OP_DEVCTL;
        request.handle = handle_of(body);
        if (!neutrino_serve(&request, body))
            ioctl_serve(&request, (pid_t)header->tid, body);
        break;
    case WIRE_POLL:
        on_poll(&request, body);
        break;
    case WIRE_FSYNC:
    case WIRE_FLUSH:
        on_flush(&request, header->opcode == WIRE_FSYNC ? OP_FSYNC : OP_CLOSE, handle_of(body));
        break;
    case WIRE_ACCESS:
        reply_status(request.id, cover_is_of_missing_file() ? ENOENT : 0);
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
        /* Extended attributes and the like, for which the kernel has its own answer. */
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
    for (;;) {
        if (read(mounted.fuse, header, RECEIVED) < 0) {
            if (errno == EINTR || errno == ENOENT)
                continue;
            break;
        }
        if (--idle_threads == 0 && threads < MAX_THREADS)
            add_thread();
        dispatch(header);
        idle_threads++;
    }
    free(header);
    return unused;
}

void backend_prepare(const struct attachment *attachment, struct stat *device)
{
    attached = attachment;
    own_pid = getpid();
    listener = control_listen(attachment->name);
    int copy = attachment->copy ? open(attachment->copy, O_PATH | O_CLOEXEC) : -1;
    if (attachment->copy && (copy < 0 || unlink(attachment->copy) < 0))
        shim_die(STATUS_CANNOT_ATTACH, "cannot use %s: %s.", attachment->copy, strerror(errno));
    mounted = namespace_mount(attachment);
    mounted.real = attachment->copy ? copy : mounted.real;
    if (backend_stat(device) < 0)
        shim_die(STATUS_CANNOT_ATTACH, "cannot stat %s: %s.", attachment->path, strerror(errno));
    mounted.is_device = !S_ISREG(device->st_mode);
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
