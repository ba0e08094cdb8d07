#include "calls_linux.h"

#include <sys/socket.h>
#include <sys/syscall.h>

#include "../platform/procfs_linux.h"

bool call_read(pid_t tid, struct call *call)
{
    struct buffer text = proc_read(tid, "syscall");
    unsigned long long *each = call->arguments;
    call->tid = tid;
    int count = sscanf(text.memory, "%ld %llx %llx %llx %llx %llx %llx %llx %llx", &call->number, each,
                       each + 1, each + 2, each + 3, each + 4, each + 5, &call->sp, &call->pc);
    buffer_deinit(&text);
    return count == 9;
}

/* A pipe takes up to PIPE_BUF bytes whole or not at all. */
static bool is_atomic_write(const struct call *call)
{
    char path[64];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%ld/fd/%d", (long)call->tid, (int)call->arguments[0]);
    return call->arguments[2] <= PIPE_BUF && stat(path, &file) == 0 && S_ISFIFO(file.st_mode);
}

bool call_would_be_cut_short(const struct call *call)
{
    switch (call->number) {
    case SYS_write:
        return !is_atomic_write(call);
    case SYS_writev:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendfile:
    case SYS_splice:
    case SYS_recvmmsg:
        return true;
    case SYS_recvfrom:
        return call->arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return call->arguments[2] & MSG_WAITALL;
    }
    return false;
}

static bool has_signal_to_handle(pid_t tid)
{
    unsigned long long pending = proc_status(tid, "SigPnd", 16) | proc_status(tid, "ShdPnd", 16);
    return pending && (pending & proc_status(tid, "SigCgt", 16) & ~proc_status(tid, "SigBlk", 16));
}

void call_repeat_if_interrupted(const struct call *call)
{
    struct registers now;
    /* close() has given up its descriptor, whatever it returns. */
    if (call->number == SYS_close || !registers_read(call->tid, &now) || now.pc != call->pc ||
        now.sp != call->sp)
        return;
    /* As the kernel repeats other calls: back one instruction, with the register that the result took. */
#if defined(__x86_64__)
    long long result = (long long)now.all.rax;
    now.all.rip -= 2;
    now.all.rax = (unsigned long long)call->number;
#else
    long long result = (long long)now.all.regs[0];
    now.all.pc -= 4;
    now.all.regs[0] = call->arguments[0];
#endif
    if (result == -EINTR && !has_signal_to_handle(call->tid))
        registers_write(call->tid, &now);
}

bool call_read_registers(pid_t tid, struct registers *registers)
{
    struct call call;
    if (registers_read(tid, registers))
        return true;
    if (!call_read(tid, &call))
        return false;
    *registers = (struct registers){.pc = call.pc, .sp = call.sp};
#if defined(__x86_64__)
    registers->all.rip = call.pc;
    registers->all.rsp = call.sp;
#else
    registers->all.pc = call.pc;
    registers->all.sp = call.sp;
#endif
    return true;
}
