/* Processes and threads, from Linux's /proc. */
#ifndef RUNNER_PROCFS_LINUX_H
#define RUNNER_PROCFS_LINUX_H

#include "../base/frames.h"

struct pid_list {
    pid_t *pids;
    size_t count;
};

void pid_list_add(struct pid_list *list, pid_t pid);
bool pid_list_has(const struct pid_list *list, pid_t pid);
void pid_list_deinit(struct pid_list *list);

/* The whole of a file, as `proc_read` gives it. */
struct buffer read_text(const char *path);
/* The number after the first `label` in a file, or 0. */
unsigned long long read_labelled(const char *path, const char *label, int base);

int proc_open(pid_t pid, const char *name);
/* The whole of /proc/PID/NAME, followed by a NUL that its size leaves out. Empty if it cannot be read. */
struct buffer proc_read(pid_t pid, const char *name);
/* The numeric entries of /proc/PID/NAME. */
struct pid_list proc_list(pid_t pid, const char *name);
/* The number after `label` in /proc/TID/status. */
unsigned long long proc_status(pid_t tid, const char *label, int base);
/* Empty if it cannot be read. */
void proc_executable(pid_t tid, char path[PATH_MAX]);
bool proc_is_zombie(pid_t tid);
/* Whether every thread has ended. The first alone may be a zombie while the process lives on. */
bool proc_has_ended(pid_t pid);
struct pid_list proc_everyone(void);
/* Parents come before their children. */
struct pid_list proc_descendants(pid_t ancestor);

#endif
