/* What the engine asks of Linux: calls to the real driver, and the state of a client's request. */
#include "backend_linux.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/syscall.h>

#include "../traces/recorder.h"
#include "neutrino_abi_linux.h"

const char BACKEND_OS[] = "linux";

const struct attachment *attached;
struct mounted mounted;

/* FUSE does not pass on O_CREAT, so it is read from the client's own call. */
static bool create_if_asked(const struct wire_request *header, const char *placeholder)
{
    uint64_t given[CALL_ARGUMENTS], flags = O_CREAT, mode = 0666;
    long call = caller_call((pid_t)header->tid, given);
    if (call == SYS_openat)
        flags = given[2], mode = given[3];
#ifdef SYS_open
    if (call == SYS_open)
        flags = given[1], mode = given[2];
#endif
    if (!(flags & O_CREAT))
        return false;
    if (mounted.serves_others && chown(placeholder, header->uid, header->gid) < 0)
        recorder_note("the new file cannot be given to its creator: %s.", strerror(errno));
    chmod(placeholder, (mode_t)(mode & 0777 & ~caller_status((pid_t)header->tid, "\nUmask:", 8)));
    cover_keep_created_file();
    return true;
}

int backend_open(const struct request *request)
{
    const struct wire_request *header = request->native;
    bool for_another = mounted.serves_others && header->uid != geteuid();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", mounted.real);
    if (cover_is_of_missing_file() && !create_if_asked(header, path)) {
        errno = ENOENT;
        return -1;
    }
    if (for_another)
        caller_impersonate(header);
    int fd = open(path, request->open_flags | O_NOCTTY | O_CLOEXEC), error = errno;
    if (for_another)
        caller_act_as_self();
    errno = error;
    return fd;
}

bool backend_may_be_terminal(void)
{
    return mounted.is_device;
}

/* A file system may report a late error at the close of any descriptor. */
int backend_flush(const struct request *request)
{
    int fd = request->handle->fd;
    if (request->op == OP_FSYNC)
        return fsync(fd);
    return request->handle->seekable ? close(fcntl(fd, F_DUPFD_CLOEXEC, 0)) : 0;
}

void backend_cover_again(void)
{
    if (!attached->replayed && !attached->copy && !cover_again(attached->path, mounted.real))
        recorder_note("%s cannot be covered again (%s), so later opens pass the shim by.", attached->path,
                      strerror(errno));
}

int backend_stat(struct stat *status)
{
    if (attached->replayed)
        *status = *attached->replayed;
    return attached->replayed ? 0 : fstat(mounted.real, status);
}

static int forward_carried_devctl(struct request *request)
{
    const struct wire_ioctl *wire = request->native;
    struct carried_devctl carried;
    memcpy(&carried, wire + 1, wire->in_size);
    carried.sent = (uint32_t)request->in_length;
    memcpy(carried.data, request->in, request->in_length);
    if (syscall(SYS_ioctl, request->handle->fd, (unsigned long)wire->cmd, &carried) < 0)
        return -1;
    request->result = carried.result;
    request->out_length = request->out_capacity;
    memcpy(request->out, carried.data, request->out_length);
    return 0;
}

int backend_devctl(struct request *request)
{
    const struct wire_ioctl *wire = request->native;
    if (is_carried_devctl(wire))
        return forward_carried_devctl(request);
    bool has_data = request->in_length || request->out_capacity;
    memcpy(request->out, request->in, request->in_length);
    /* Not ioctl(), whose command has another type in each libc. */
    request->result = syscall(SYS_ioctl, request->handle->fd, (unsigned long)request->cmd,
                              has_data ? (uintptr_t)request->out : wire->argument);
    request->out_length = request->out_capacity;
    return request->result < 0 ? -1 : 0;
}

const char *backend_objection(const struct rule *rule)
{
    if (rule->named && strcmp(rule->named->name, "FIONREAD") == 0)
        return "Linux answers FIONREAD itself, so no rule can act on it";
    return NULL;
}

static int64_t limit_at(pid_t tid, uint64_t address, int64_t parts_of_a_millisecond)
{
    int64_t time[2];
    if (!address)
        return NO_TIME_LIMIT;
    return caller_peek(tid, address, time, sizeof time) ? time[0] * 1000 + time[1] / parts_of_a_millisecond
                                                        : 0;
}

int64_t backend_poll_timeout_ms(const struct request *request)
{
    uint64_t given[CALL_ARGUMENTS];
    switch (caller_call(request->tid, given)) {
#ifdef SYS_poll
    case SYS_poll:
        return (int)given[2] < 0 ? NO_TIME_LIMIT : (int)given[2];
    case SYS_select:
        return limit_at(request->tid, given[4], 1000);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return (int)given[3] < 0 ? NO_TIME_LIMIT : (int)given[3];
    case SYS_ppoll:
        return limit_at(request->tid, given[2], 1000000);
    case SYS_pselect6:
        return limit_at(request->tid, given[4], 1000000);
    }
    return 0;
}

#define BIT(signal) (UINT64_C(1) << ((signal) - 1))
#define NOT_FATAL                                                                                            \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGSTOP) | BIT(SIGTSTP) | BIT(SIGTTIN) | BIT(SIGTTOU) | BIT(SIGURG) | \
     BIT(SIGWINCH))

/* FUSE cannot ask the kernel to restart a call. The workbench's runner does that on x86_64, and elsewhere for
 * its own pauses. Among QNX's programs, no call is restarted anyway. */
void backend_note_interruption(const struct request *request)
{
    static atomic_bool has_noted;
    pid_t tid = request->tid;
    if (has_noted || getenv("QNX_WORKBENCH_WORLD"))
        return;
    uint64_t pending = (caller_status(tid, "\nSigPnd:", 16) | caller_status(tid, "\nShdPnd:", 16)) &
                       ~caller_status(tid, "\nSigBlk:", 16);
    bool dies =
        pending & ~(caller_status(tid, "\nSigCgt:", 16) | caller_status(tid, "\nSigIgn:", 16) | NOT_FATAL);
#ifdef __x86_64__
    bool is_restarted = caller_is_under_runner(tid);
#else
    bool is_restarted = !pending && caller_is_under_runner(tid);
#endif
    if (!dies && !is_restarted && !atomic_exchange(&has_noted, true))
        recorder_note(
            "a signal or a pause ended the %s of pid %d with EINTR. Without the shim, that call goes "
            "on unless a handler without SA_RESTART runs.",
            OP_NAMES[request->op], request->pid);
}

/* The kernel repeats an interruption that came too early, and frees every client when the shim ends. */
bool backend_was_interrupted(const struct request *request)
{
    (void)request;
    return false;
}

void backend_abandon(const struct request *request)
{
    (void)request;
}
