/* The attached paths, and the requests that Linux sends for them. */
#include "fuse.h"

#include "namespace.h"
#include "../threads.h"

enum { MAX_PAGES = MAX_TRANSFER / 4096 };
/* Linux tells of an interruption once, so a request that goes on waiting is looked at this often. */
#define SIGNAL_CHECK_PERIOD (20 * MILLISECOND)
#define BIT_OF(signal) (1ull << ((signal)-1))
#define HARMLESS_SIGNALS                                                                                     \
    (BIT_OF(SIGCHLD) | BIT_OF(SIGCONT) | BIT_OF(SIGURG) | BIT_OF(SIGWINCH) | BIT_OF(SIGSTOP) |               \
     BIT_OF(SIGTSTP) | BIT_OF(SIGTTIN) | BIT_OF(SIGTTOU))

static const char *const CALLS[] = {
    [WIRE_GETATTR] = "stat", [WIRE_SETATTR] = "change", [WIRE_OPEN] = "open",    [WIRE_READ] = "read",
    [WIRE_WRITE] = "write",  [WIRE_FSYNC] = "fsync",    [WIRE_IOCTL] = "devctl", [WIRE_POLL] = "poll",
};

bool (*is_shim)(pid_t pid);
static struct link mounts = EMPTY_LIST(mounts);
static size_t mount_count;

static pid_t process_of(pid_t tid)
{
    char status[512];
    read_proc(tid, "status", status, sizeof status);
    return (pid_t)number_after(status, "\nTgid:", 10);
}

/* A thread of the fault shim is named after the thread that it serves. */
static pid_t served_by(pid_t tid)
{
    char name[32];
    read_proc(tid, "comm", name, sizeof name);
    pid_t served = (pid_t)number_after(name, "for ", 10);
    return served ? served : tid;
}

static void find_sender(struct request *request)
{
    struct open_file *file = request->file;
    pid_t tid = (pid_t)request->header.tid;
    if (file ? file->through_shim : is_shim(process_of(tid)))
        tid = served_by(tid);
    struct thread *thread = thread_find(tid);
    request->tid = tid;
    request->pid = thread ? thread->pid : file && file->last_tid == tid ? file->pid : process_of(tid);
    request->priority = thread ? thread->priority : DEFAULT_PRIORITY;
    if (file && request->pid == file->pid)
        file->last_tid = tid;
    /* devctl and MsgSend begin by asking what a descriptor is, which must not use up a timeout. */
    if (thread && !(request->header.opcode == WIRE_IOCTL &&
                    ((struct wire_ioctl *)request->body)->cmd == IOCTL_IDENTIFY)) {
        request->timeout = thread->timeout;
        thread->timeout.states = 0;
    }
}

/* Linux does not say whether it is stat() or fstat(). An open that exists spares the driver another. */
static struct open_file *any_open_file(const struct request *request)
{
    struct open_file *found = NULL;
    EACH(struct open_file, file, &open_files)
        if (file->mount == request->mount && connection_find(ANY_PROCESS, file->number)->client &&
            (file->pid == request->pid ||
             (!found && connection_find(ANY_PROCESS, file->number)->client->channel->owner != request->pid)))
            found = file;
    return found;
}

static void take_request(struct mount *mount, const struct wire_request *header)
{
    uint32_t opcode = header->opcode;
    struct request *request = allocate(sizeof *request + header->length + sizeof(struct carried_devctl));
    *request = (struct request){.mount = mount, .tried_rank = INT64_MIN, .header = *header};
    memcpy(request->body, header + 1, header->length - sizeof *header);
    snprintf(request->call, sizeof request->call, "%s %s", CALLS[opcode], mount->path);
    const struct wire_setattr *change = (const void *)request->body;
    if (opcode == WIRE_SETATTR ? change->valid & SET_HAS_HANDLE
                               : opcode != WIRE_OPEN && opcode != WIRE_GETATTR)
        request->file = open_file_find(
            (int64_t)(opcode == WIRE_SETATTR ? change->handle : *(const uint64_t *)request->body));
    find_sender(request);
    list_append(&requests, &request->link);
    if (opcode == WIRE_GETATTR)
        request->file = any_open_file(request);
    if (request->file)
        request->file->users++;
    request_begin(request);
}

/* A tracer's stop and an ignored signal interrupt a request too, and on QNX they would not. */
static void check_signals(struct alarm *alarm)
{
    struct request *request = HOLDER(alarm, struct request, signal_alarm);
    char status[4096];
    bool is_signalled = false;
    for (pid_t tid = (pid_t)request->header.tid; tid; tid = tid == request->tid ? 0 : request->tid) {
        bool is_there = read_proc(tid, "status", status, sizeof status) > 0;
        unsigned long long pending =
            number_after(status, "\nSigPnd:", 16) | number_after(status, "\nShdPnd:", 16);
        unsigned long long caught = number_after(status, "\nSigCgt:", 16);
        pending &= ~number_after(status, "\nSigBlk:", 16) & ~number_after(status, "\nSigIgn:", 16);
        if (!is_there || pending & ~caught & ~HARMLESS_SIGNALS) {
            request_abandon(request, EINTR);
            return;
        }
        is_signalled = pending & caught;
    }
    alarm_set(alarm, now() + SIGNAL_CHECK_PERIOD, check_signals);
    if (is_signalled && !request->was_interrupted) {
        request->was_interrupted = true;
        message_unblock(request->message, EINTR);
    }
}

/* Ends the request if its thread's descriptor has been closed. Linux names the descriptor only once that
 * thread has gone to sleep. */
static void check_descriptor(struct alarm *alarm)
{
    struct request *request = HOLDER(alarm, struct request, descriptor_alarm);
    char text[64], path[64];
    unsigned fd;
    read_proc(request->tid, "syscall", text, sizeof text);
    if (strncmp(text, "running", 7) == 0)
        alarm_set(alarm, now() + MILLISECOND, check_descriptor);
    if (sscanf(text, "%*d %x", &fd) != 1)
        return;
    snprintf(path, sizeof path, "/proc/%d/fd/%u", (int)request->tid, fd);
    if (readlink(path, text, sizeof text) < 0 && errno == ENOENT)
        request_abandon(request, EBADF);
}

/* On QNX a close ends the calls that other threads are making on that descriptor. Linux lets them go on. */
static void end_calls_after_close(int64_t open_number)
{
    EACH(struct request, request, &requests) {
        uint32_t opcode = request->header.opcode;
        if ((opcode == WIRE_READ || opcode == WIRE_WRITE || opcode == WIRE_IOCTL) &&
            request->file->number == open_number)
            check_descriptor(&request->descriptor_alarm);
    }
}

static struct request *find_request(const struct mount *mount, uint64_t unique)
{
    EACH(struct request, request, &requests)
        if (request->mount == mount && request->header.unique == unique)
            return request;
    return NULL;
}

static void serve(struct mount *mount, const struct wire_request *header)
{
    static const uint64_t NO_BLOCKS[10];
    const uint64_t *first = (const void *)(header + 1);
    struct wire_init init = {
        .major = WIRE_MAJOR, .minor = WIRE_MINOR, .max_write = MAX_TRANSFER, .max_pages = MAX_PAGES};
    struct request *interrupted;
    switch (header->opcode) {
    case WIRE_INIT:
        init.flags = ((const struct wire_init *)first)->flags &
                     (INIT_ATOMIC_TRUNCATE | INIT_BIG_WRITES | INIT_MAX_PAGES);
        fuse_reply(mount, header->unique, EOK, &init, sizeof init, NULL, 0);
        return;
    case WIRE_ACCESS:
        fuse_reply(mount, header->unique, mount->attachments.next == &mount->attachments ? ENOENT : EOK, NULL,
                   0, NULL, 0);
        return;
    case WIRE_STATFS:
        fuse_reply(mount, header->unique, EOK, NO_BLOCKS, sizeof NO_BLOCKS, NULL, 0);
        return;
    case WIRE_FLUSH:
        end_calls_after_close((int64_t)*first);
        fuse_reply(mount, header->unique, EOK, NULL, 0, NULL, 0);
        return;
    case WIRE_RELEASE:
        fuse_reply(mount, header->unique, EOK, NULL, 0, NULL, 0);
        open_file_release(open_file_find((int64_t)*first));
        return;
    case WIRE_INTERRUPT:
        if ((interrupted = find_request(mount, *first)))
            check_signals(&interrupted->signal_alarm);
        return;
    case WIRE_FORGET:
    case WIRE_BATCH_FORGET:
        return;
    }
    if (header->opcode == WIRE_GETATTR && !mount->is_published)
        fuse_reply_attributes(
            mount, header->unique,
            &(struct stat){.st_mode = S_IFREG | 0666, .st_uid = geteuid(), .st_gid = getegid()});
    else if (header->opcode < sizeof CALLS / sizeof *CALLS && CALLS[header->opcode])
        take_request(mount, header);
    else /* Extended attributes and the like, for which Linux has its own answer. */
        fuse_reply(mount, header->unique, ENOSYS, NULL, 0, NULL, 0);
}

static void on_input(struct source *source)
{
    static _Alignas(8) char received[MAX_TRANSFER + 4096];
    ssize_t size = read(source->fd, received, sizeof received);
    if (size >= (ssize_t)sizeof(struct wire_request))
        serve(HOLDER(source, struct mount, source), (const void *)received);
    else if (size < 0 && errno == ENODEV)
        source_close(source);
}

/* Takes out doubled slashes and ".". Returns whether what is left names a file. */
static bool make_plain(char *path)
{
    char *end = path;
    if (*path != '/' || strlen(path) >= PATH_MAX)
        return false;
    for (const char *part = path; *(part += strspn(part, "/"));) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        if (length != 1 || *part != '.') {
            *end++ = '/';
            end = (char *)memmove(end, part, length) + length;
        }
        part += length;
    }
    *end = '\0';
    return end > path;
}

static struct mount *find_mount(const char *path)
{
    EACH(struct mount, mount, &mounts)
        if (strcmp(mount->path, path) == 0)
            return mount;
    return NULL;
}

int path_mount(char *path)
{
    if (!make_plain(path))
        return -EINVAL;
    if (find_mount(path))
        return 0;
    int fuse = mount_count < MAX_MOUNTS ? namespace_mount(path) : -EMFILE;
    if (fuse < 0)
        return fuse;
    struct mount *mount = allocate(sizeof *mount + strlen(path) + 1);
    mount->attachments = (struct link)EMPTY_LIST(mount->attachments);
    strcpy(mount->path, path);
    list_append(&mounts, &mount->link);
    mount_count++;
    source_watch(&mount->source, fuse, on_input);
    return 0;
}

int path_attach(char *path, struct channel *channel, int handle, int flags, uid_t user)
{
    static int64_t attached;
    struct mount *mount = make_plain(path) ? find_mount(path) : NULL;
    int result = !mount ? -EINVAL : mount->is_published ? 0 : namespace_publish(path, user);
    if (result < 0)
        return result;
    mount->is_published = true;
    struct attachment *attachment = allocate(sizeof *attachment);
    *attachment =
        (struct attachment){.channel = channel, .handle = handle, .flags = flags, .rank = ++attached};
    attachment->rank = flags & _RESMGR_FLAG_BEFORE  ? -attached
                       : flags & _RESMGR_FLAG_AFTER ? INT64_MAX / 2 + attached
                                                    : attached;
    struct link *place = &mount->attachments;
    EACH(struct attachment, other, &mount->attachments)
        place = other->rank < attachment->rank ? &other->link : place;
    list_insert_after(place, &attachment->link);
    return 0;
}

static void detach_where(const struct channel *channel, pid_t owner, int64_t handle)
{
    EACH(struct mount, mount, &mounts)
        EACH(struct attachment, attachment, &mount->attachments)
            if (attachment->channel == channel ||
                (attachment->channel->owner == owner && attachment->handle == handle)) {
                list_remove(&attachment->link);
                free(attachment);
            }
}

void path_detach(pid_t owner, int64_t handle)
{
    detach_where(NULL, owner, handle);
}

void paths_forget(const struct channel *channel)
{
    detach_where(channel, 0, 0);
}
