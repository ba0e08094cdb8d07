/* Makes a finding of AddressSanitizer's leave a core. Its option abort_on_error would abort for a leak too,
 * and so change the status that a leaking program exits with. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

__attribute__((weak)) void __asan_init(void);
__attribute__((weak)) void __sanitizer_set_death_callback(void (*callback)(void));

/* The runner lets a process go just before its leak check. */
__attribute__((noinline)) static int is_traced(void)
{
    static char status[1024];
    long fd = syscall(SYS_openat, AT_FDCWD, "/proc/self/status", O_RDONLY);
    long size = syscall(SYS_read, fd, status, sizeof status - 1);
    syscall(SYS_close, fd);
    return size > 0 && !strstr(status, "TracerPid:\t0");
}

/* It ends in a tail call, so that this library is not on the stack in the core. */
static void abort_if_traced(void)
{
    if (is_traced())
        raise(SIGABRT);
}

__attribute__((constructor)) static void watch_for_findings(void)
{
    const char *options = getenv("ASAN_OPTIONS");
    int has_own_wish = options && (strstr(options, "abort_on_error") || strstr(options, "exitcode"));
    if (__asan_init && __sanitizer_set_death_callback && !has_own_wish && !getenv("QNX_WORKBENCH_EXACT"))
        __sanitizer_set_death_callback(abort_if_traced);
}
