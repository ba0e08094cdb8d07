/* Serves ioctls. FUSE copies as many bytes as an ioctl's number declares, and old ioctls declare none. */
#include "backend_linux.h"

#include <sys/ioctl.h>

#include "../engine/engine.h"
#include "../traces/recorder.h"

#define MAX_IOCTL 16384      /* the size field has 14 bits */
#define LOWEST_POINTER 65536 /* nothing is mapped below */
#define KERNEL_TERMIOS 36    /* smaller than libc's structure */

static const struct undeclared {
    uint32_t cmd;
    size_t in, out;
} UNDECLARED[] = {
    {TCGETS, 0, KERNEL_TERMIOS},
    {TCSETS, KERNEL_TERMIOS, 0},
    {TCSETSW, KERNEL_TERMIOS, 0},
    {TCSETSF, KERNEL_TERMIOS, 0},
    {TIOCGWINSZ, 0, 8},
    {TIOCSWINSZ, 8, 0},
    {TIOCMGET, 0, 4},
    {TIOCMSET, 4, 0},
    {TIOCMBIS, 4, 0},
    {TIOCMBIC, 4, 0},
    {TIOCOUTQ, 0, 4},
    {TIOCGETD, 0, 4},
    {TIOCSETD, 4, 0},
    {TIOCGICOUNT, 0, 80},
    {TIOCGRS485, 0, 32},
    {TIOCSRS485, 32, 32},
};

/* These ignore their argument, so callers leave it undefined. */
static const uint32_t WITHOUT_ARGUMENT[] = {TIOCEXCL, TIOCNXCL, TIOCSBRK, TIOCCBRK};

#define NAMED(cmd) {cmd, #cmd}

static const struct {
    uint32_t cmd;
    const char *name;
} NAMES[] = {
    NAMED(TCGETS),
    NAMED(TCSETS),
    NAMED(TCSETSW),
    NAMED(TCSETSF),
    NAMED(TCFLSH),
    NAMED(TCSBRK),
    NAMED(TCXONC),
    NAMED(TIOCGWINSZ),
    NAMED(TIOCSWINSZ),
    NAMED(TIOCMGET),
    NAMED(TIOCOUTQ),
    NAMED(TIOCMSET),
    NAMED(TIOCMBIS),
    NAMED(TIOCMBIC),
    NAMED(TIOCEXCL),
    NAMED(TIOCNXCL),
    NAMED(TIOCSBRK),
    NAMED(TIOCCBRK),
    NAMED(TIOCGETD),
    NAMED(TIOCSETD),
    NAMED(TIOCGICOUNT),
    NAMED(TIOCGRS485),
    NAMED(TIOCSRS485),
    /* A newer C library sends these for tcgetattr and tcsetattr: TCGETS2 and its kind. */
    {0x802c542a, "TCGETS"},
    {0x402c542b, "TCSETS"},
    {0x402c542c, "TCSETSW"},
    {0x402c542d, "TCSETSF"},
};

static const struct command_name *name_of(uint32_t cmd)
{
    for (size_t i = 0; i < COUNT_OF(NAMES); i++)
        if (NAMES[i].cmd == cmd)
            return command_named(NAMES[i].name, strlen(NAMES[i].name));
    return NULL;
}

static bool ignores_argument(uint32_t cmd)
{
    for (size_t i = 0; i < COUNT_OF(WITHOUT_ARGUMENT); i++)
        if (WITHOUT_ARGUMENT[i] == cmd)
            return true;
    return false;
}

static const struct undeclared *find_undeclared(uint32_t cmd)
{
    for (size_t i = 0; i < COUNT_OF(UNDECLARED); i++)
        if (UNDECLARED[i].cmd == cmd)
            return &UNDECLARED[i];
    return NULL;
}

static bool points_into(pid_t tid, uint64_t value)
{
    uint8_t byte;
    /* Where the caller's memory is closed to us, any large value may be a pointer. */
    return value >= LOWEST_POINTER && (caller_peek(tid, value, &byte, 1) || errno != EFAULT);
}

/* Says why an ioctl cannot be forwarded, or returns NULL. Most such ioctls carry a pointer of the client's,
 * which the driver would follow into the shim's memory. */
static const char *objection(pid_t tid, const struct wire_ioctl *wire)
{
    if (ignores_argument(wire->cmd))
        return NULL;
    if (wire->cmd == TIOCSCTTY)
        return "it would act on the shim's session";
    if (!wire->in_size && !wire->out_size && points_into(tid, wire->argument))
        return "it passes a pointer to data of unknown size";
    for (size_t at = 0; at + 8 <= wire->in_size; at += 8) {
        uint64_t word;
        memcpy(&word, (const uint8_t *)(wire + 1) + at, 8);
        if (points_into(tid, word))
            return "its data holds a pointer";
    }
    return NULL;
}

void ioctl_serve(struct request *request, pid_t tid, const struct wire_ioctl *wire)
{
    _Alignas(16) uint8_t out[MAX_IOCTL] = {0};
    uint8_t fetched[64];
    const struct undeclared *old = find_undeclared(wire->cmd);
    const char *refusal = old ? NULL : objection(tid, wire);
    request->cmd = wire->cmd;
    request->named = name_of(wire->cmd);
    if (!old && !wire->in_size && !wire->out_size && !ignores_argument(wire->cmd))
        request->argument = (uint32_t)wire->argument;
    request->native = (void *)wire;
    request->in = old ? fetched : (const uint8_t *)(wire + 1);
    request->in_length = old ? old->in : wire->in_size;
    request->out = out;
    request->out_capacity = old ? old->out : wire->out_size;
    if (old && old->in && !caller_peek(tid, wire->argument, fetched, old->in))
        refusal = "its data cannot be read from the client";
    if (request->in_length > MAX_IOCTL || request->out_capacity > MAX_IOCTL)
        refusal = "its data is too large";
    if (!refusal)
        engine_serve(request);
    if (old && !request->error && request->out_length &&
        !caller_poke(tid, wire->argument, out, request->out_length))
        refusal = "its answer cannot be written to the client";
    if (refusal) {
        recorder_note("ioctl 0x%08" PRIx32 " by pid %d was refused with ENOTTY: %s.", wire->cmd, request->pid,
                      refusal);
        request->error = ENOTTY;
    }
    length_update(false);
    int32_t head[4] = {(int32_t)request->result};
    fuse_reply(request->id, request->error, head, sizeof head, out, old ? 0 : request->out_length);
}
