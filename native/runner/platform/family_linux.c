#include "family_linux.h"

#include <sys/syscall.h>

#include "../runs/keeper.h"
#include "procfs_linux.h"

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif

/* The process is tested after its folder in /proc is opened, and a signal through that folder reaches no
 * later holder of the pid. Before Linux 5.1, and in some containers, there is only kill(). */
static bool signal_if(pid_t pid, int signal, bool (*is_ours)(pid_t, const void *), const void *context)
{
    int process = proc_open(pid, ".");
    bool ours = is_ours(pid, context);
    if (ours && syscall(SYS_pidfd_send_signal, process, signal, NULL, 0) == -1 && errno != ESRCH)
        kill(pid, signal);
    close_descriptor(&process);
    return ours;
}

static bool has_parent_in(pid_t pid, const void *family)
{
    pid_t parent = (pid_t)proc_status(pid, "PPid", 10);
    return parent == getpid() || pid_list_has(family, parent);
}

size_t family_signal(int signal)
{
    struct pid_list family = proc_descendants(getpid());
    size_t count = family.count;
    for (size_t i = 0; signal && i < count; i++)
        signal_if(family.pids[i], signal, has_parent_in, &family);
    pid_list_deinit(&family);
    return count;
}

static bool has_mark(pid_t pid, const void *mark)
{
    struct buffer environment = proc_read(pid, "environ");
    bool found = memmem(environment.memory, buffer_size(&environment), mark, strlen(mark) + 1);
    buffer_deinit(&environment);
    return found;
}

void family_kill_marked(const char *directory, struct buffer *fields)
{
    char *mark = format_text(RUN_VARIABLE "=%s", directory);
    struct pid_list seen = {0}, alive = {0};
    int64_t until = now_ms() + SURVIVAL_MS;
    do {
        struct pid_list everyone = proc_everyone();
        alive.count = 0;
        for (size_t i = 0; i < everyone.count; i++)
            if (signal_if(everyone.pids[i], SIGKILL, has_mark, mark)) {
                pid_list_add(&alive, everyone.pids[i]);
                if (!pid_list_has(&seen, everyone.pids[i]))
                    pid_list_add(&seen, everyone.pids[i]);
            }
        pid_list_deinit(&everyone);
        sleep_us(10000);
    } while (alive.count > 0 && now_ms() < until);
    field_add(fields, "killed", "%zu", seen.count - alive.count);
    for (size_t i = 0; i < alive.count; i++)
        field_add(fields, "left", "%ld", (long)alive.pids[i]);
    pid_list_deinit(&seen);
    pid_list_deinit(&alive);
    free(mark);
}
