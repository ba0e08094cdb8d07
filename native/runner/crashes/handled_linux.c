#include "handled_linux.h"

#include "../cores/core_linux.h"

/* x86_64 code may keep locals below the stack pointer, and a signal leaves them alone. */
#ifdef __x86_64__
#define RED_ZONE_BYTES 128
#else
#define RED_ZONE_BYTES 0
#endif
#define MAX_HANDLER_STACK_BYTES (256 * 1024)

static bool is_from_itself(const siginfo_t *signal, pid_t pid)
{
    return signal->si_code <= 0 && signal->si_pid == pid;
}

static bool is_fault(const siginfo_t *signal, pid_t pid)
{
    int number = signal->si_signo;
    if (number == SIGABRT)
        return is_from_itself(signal, pid);
    return signal->si_code > 0 && (number == SIGSEGV || number == SIGBUS || number == SIGFPE ||
                                   number == SIGILL || number == SIGTRAP);
}

static size_t read_memory(pid_t tid, uint64_t address, void *data, size_t size)
{
    int memory = proc_open(tid, "mem");
    ssize_t count = pread(memory, data, size, (off_t)address);
    close_descriptor(&memory);
    return count > 0 ? (size_t)count : 0;
}

static bool is_at_fault(const struct handled_fault *fault, const struct registers *now)
{
    return now->pc == fault->registers.pc && now->sp == fault->registers.sp;
}

bool handled_remember(struct handled_fault **remembered, pid_t pid, pid_t tid, const siginfo_t *signal)
{
    struct registers now;
    struct handled_fault *fault = *remembered;
    if (!is_fault(signal, pid) || !registers_read(tid, &now))
        return false;
    if (fault && fault->tid == tid && !is_at_fault(fault, &now) && handled_is_unfinished(fault))
        return false;
    if (!fault)
        (*remembered = fault = resize(NULL, sizeof *fault))->count = 0;
    fault->count += fault->count < INT_MAX;
    fault->tid = tid;
    fault->stayed_blocked = false;
    fault->signal = *signal;
    fault->registers = now;
    fault->stack_size = read_memory(tid, now.sp - RED_ZONE_BYTES, fault->stack, sizeof fault->stack);
    return true;
}

bool handled_is_blocked(const struct handled_fault *fault)
{
    return proc_status(fault->tid, "SigBlk", 16) >> (fault->signal.si_signo - 1) & 1;
}

/* The kernel puts the interrupted sp and pc side by side on the stack, below the handler's own frames. A
 * later call's unwritten locals can lie over an old pair, so one more sign is needed: the signal is still
 * blocked or, for a handler that leaves it open, nothing has touched the stack of the fault. */
bool handled_is_unfinished(const struct handled_fault *fault)
{
    static char stack[MAX_HANDLER_STACK_BYTES];
    const uint64_t interrupted[] = {fault->registers.sp, fault->registers.pc};
    struct registers now;
    if (!registers_read(fault->tid, &now) ||
        !memmem(stack, read_memory(fault->tid, now.sp, stack, sizeof stack), interrupted, sizeof interrupted))
        return false;
    if (handled_is_blocked(fault))
        return true;
    size_t size = read_memory(fault->tid, fault->registers.sp - RED_ZONE_BYTES, stack, fault->stack_size);
    return size == fault->stack_size && memcmp(stack, fault->stack, size) == 0;
}

bool handled_is_repeated(const struct handled_fault *fault, pid_t pid, pid_t tid, const siginfo_t *signal)
{
    struct registers now;
    if (fault->tid != tid || fault->signal.si_signo != signal->si_signo || !registers_read(tid, &now))
        return false;
    return signal->si_signo == SIGABRT || is_at_fault(fault, &now) ||
           (is_from_itself(signal, pid) && handled_is_unfinished(fault));
}

char *handled_write_core(struct handled_fault *fault, const char *path, pid_t pid)
{
    struct registers now;
    if (!registers_read(fault->tid, &now))
        return NULL;
    if (!handled_is_unfinished(fault)) {
        char name[48];
        snprintf(name, sizeof name, "/proc/%ld/mem", (long)fault->tid);
        int memory = open(name, O_WRONLY | O_CLOEXEC);
        off_t at = (off_t)(fault->registers.sp - RED_ZONE_BYTES);
        bool restored = pwrite(memory, fault->stack, fault->stack_size, at) == (ssize_t)fault->stack_size;
        close_descriptor(&memory);
        if (!restored)
            return NULL;
    }
    if (!registers_write(fault->tid, &fault->registers))
        return NULL;
    char *written = write_core(path, pid, &(struct pid_list){&fault->tid, 1}, &fault->signal);
    int reason = errno;
    registers_write(fault->tid, &now);
    errno = reason;
    return written;
}
