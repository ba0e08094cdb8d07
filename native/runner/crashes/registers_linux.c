#include "registers_linux.h"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

size_t registers_read_set(pid_t tid, uint32_t type, void *set, size_t size)
{
    struct iovec area = {set, size};
    return ptrace(PTRACE_GETREGSET, tid, (void *)(uintptr_t)type, &area) == 0 ? area.iov_len : 0;
}

bool registers_read(pid_t tid, struct registers *registers)
{
    struct user_regs_struct all;
    /* A 32-bit process has a shorter set. */
    if (registers_read_set(tid, NT_PRSTATUS, &all, sizeof all) != sizeof all)
        return false;
#if defined(__x86_64__)
    *registers = (struct registers){all, all.rip, all.rsp, all.orig_rax, all.rdi};
#else
    *registers = (struct registers){all, all.pc, all.sp, all.regs[8], all.regs[0]};
#endif
    return true;
}

bool registers_write(pid_t tid, struct registers *registers)
{
    struct iovec area = {&registers->all, sizeof registers->all};
    return ptrace(PTRACE_SETREGSET, tid, (void *)(uintptr_t)NT_PRSTATUS, &area) == 0;
}
