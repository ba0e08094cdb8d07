/* What the shim does in front of a resource manager that native/neutrino/ serves. */
#include "backend_linux.h"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "../engine/engine.h"
#include "../traces/recorder.h"
#include "neutrino_abi_linux.h"

void neutrino_name_thread(pid_t client)
{
    char name[16];
    if (!getenv("QNX_WORKBENCH_WORLD"))
        return;
    snprintf(name, sizeof name, "for %d", (int)client);
    prctl(PR_SET_NAME, name);
}

/* Rules and traces get the program's own command and data, as they do on QNX. */
static void serve_devctl(struct request *request, const struct wire_ioctl *wire)
{
    struct carried_devctl carried;
    size_t size = wire->in_size - HEAD_SIZE;
    memcpy(&carried, wire + 1, wire->in_size);
    request->cmd = (uint32_t)carried.command;
    request->native = (void *)wire;
    request->in = (const uint8_t *)(wire + 1) + HEAD_SIZE;
    request->in_length = carried.sent < size ? carried.sent : size;
    request->out = carried.data;
    request->out_capacity = carried.room < size ? carried.room : size;
    engine_serve(request);
    carried.result = (int32_t)request->result;
    fuse_reply(request->id, request->error, (int32_t[4]){0}, 4 * sizeof(int32_t), &carried, wire->in_size);
}

/* With the open's number, the program sends a message straight to the driver, or registers an event. */
static void identify(struct request *request)
{
    static atomic_bool has_noted;
    int32_t number = 0;
    bool is_known = syscall(SYS_ioctl, request->handle->fd, (unsigned long)IOCTL_IDENTIFY, &number) == 0;
    if (is_known && !atomic_exchange(&has_noted, true))
        recorder_note(
            "pid %d used the descriptor as a connection. MsgSend, ionotify, lseek, pread and pwrite on it "
            "reach the driver with no rule and no trace.",
            request->pid);
    fuse_reply(request->id, is_known ? 0 : ENOTTY, (int32_t[4]){0}, 4 * sizeof(int32_t), &number,
               sizeof number);
}

bool neutrino_serve(struct request *request, const struct wire_ioctl *wire)
{
    if (wire->cmd == IOCTL_IDENTIFY)
        identify(request);
    else if (is_carried_devctl(wire))
        serve_devctl(request, wire);
    else
        return false;
    return true;
}
