/* What the engine asks of Linux: calls to the real driver, and the state of a client's request. */
#include "backend_linux.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "neutrino_abi_linux.h"

const char BACKEND_OS[] = "linux";

const struct attachment *attached;
struct mounted mounted;

int backend_open(const struct request *request)
{
    const struct wire_request *header = request->native;
    bool for_another = mounted.serves_others && header->uid != geteuid();
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", mounted.real);
    if (for_another)
        caller_impersonate(header);
    int fd = open(path, request->open_flags | O_NOCTTY | O_CLOEXEC), error = errno;
    if (for_another)
        caller_act_as_self();
    errno = error;
    return fd;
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
    (void)rule;
    return NULL;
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
