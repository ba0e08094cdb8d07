/* Stand-in for what procnto does on procmgr_daemon(), linked into the runner with -Wl,--wrap.
 * QNX's manual: the parent gets the status as if the caller had exited, and the caller goes on in session 1.
 * A program "calls" it by making the file daemon.PID in the runner's directory, and sending it SIGCHLD. */
#define _GNU_SOURCE
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int __real_waitid(idtype_t kind, id_t pid, siginfo_t *info, int options);
pid_t __real_getsid(pid_t pid);
int __real_kill(pid_t pid, int signal);

static int is_daemon(pid_t pid)
{
    char name[32];
    snprintf(name, sizeof name, "daemon.%d", pid);
    return access(name, F_OK) == 0;
}

int __wrap_waitid(idtype_t kind, id_t pid, siginfo_t *info, int options)
{
    if (!is_daemon((pid_t)pid))
        return __real_waitid(kind, pid, info, options);
    info->si_pid = (pid_t)pid;
    info->si_code = CLD_EXITED;
    info->si_status = 0;
    return 0;
}

pid_t __wrap_getsid(pid_t pid)
{
    return is_daemon(pid) ? 1 : __real_getsid(pid);
}

/* A daemon is procnto's child, so it leaves no zombie. */
int __wrap_kill(pid_t pid, int signal)
{
    if (is_daemon(pid) && waitpid(pid, NULL, WNOHANG) != 0) {
        errno = ESRCH;
        return -1;
    }
    return __real_kill(pid, signal);
}
