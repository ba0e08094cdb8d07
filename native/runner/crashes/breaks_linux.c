#include "breaks_linux.h"

#include <sys/mman.h>
#include <sys/ptrace.h>

#include "../platform/procfs_linux.h"

#define MARK "N7doctest"

bool is_break_for_tracer(pid_t tid)
{
    siginfo_t signal;
    struct stat file;
    /* It uses int3 or raise(). A thread cannot go on from any other trap, such as aarch64's brk. */
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal) == -1 ||
        (signal.si_code != SI_KERNEL && signal.si_code != SI_TKILL))
        return false;
    int fd = proc_open(tid, "exe");
    size_t size = fd != -1 && fstat(fd, &file) == 0 ? (size_t)file.st_size : 0;
    void *program = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0);
    close_descriptor(&fd);
    if (program == MAP_FAILED)
        return false;
    bool has_doctest = memmem(program, size, MARK, strlen(MARK)) != NULL;
    munmap(program, size);
    return has_doctest;
}
