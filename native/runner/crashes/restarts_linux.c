#include "restarts_linux.h"

#include <sys/syscall.h>

#include "../platform/procfs_linux.h"
#include "registers_linux.h"

#if defined(__x86_64__)

#define RESTART_UNLESS_HANDLED 512

/* It reads only lists, since a stat would be a request to the shim. A negative `fd` stands for any. */
static bool is_shims(pid_t tid, int fd)
{
    char file[32];
    bool found = false;
    snprintf(file, sizeof file, "fdinfo/%d", fd);
    struct buffer about = proc_read(tid, file), mounts = proc_read(tid, "mountinfo");
    const char *mount = strstr(about.memory, "mnt_id:");
    char *rest;
    for (char *line = strtok_r(mounts.memory, "\n", &rest); line && !found;
         line = strtok_r(NULL, "\n", &rest))
        found = (fd < 0 || (mount && atol(line) == atol(mount + 7))) && strstr(line, " - fuse shim ");
    buffer_deinit(&about);
    buffer_deinit(&mounts);
    return found;
}

void restart_call_to_shim(pid_t tid)
{
    struct registers now;
    /* Among QNX's programs no call is restarted, as on QNX. */
    if (getenv("QNX_WORKBENCH_WORLD") || !registers_read(tid, &now) || (long long)now.all.rax != -EINTR)
        return;
    long call = (long)now.all.orig_rax;
    bool opens = call == SYS_open || call == SYS_openat;
    bool transfers = call == SYS_read || call == SYS_write || call == SYS_readv || call == SYS_writev ||
                     call == SYS_pread64 || call == SYS_pwrite64 || call == SYS_ioctl;
    if ((opens || transfers) && is_shims(tid, opens ? -1 : (int)now.all.rdi)) {
        now.all.rax = (unsigned long long)-RESTART_UNLESS_HANDLED;
        registers_write(tid, &now);
    }
}

#else

void restart_call_to_shim(pid_t tid)
{
    (void)tid;
}

#endif
