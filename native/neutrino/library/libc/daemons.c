/* Becoming a daemon. QNX releases the parent and lets the process go on, and Linux needs a fork for that. */
#include "../kernel/calls.h"

#include <sys/procmgr.h>
#include <sys/time.h>
#include <sys/wait.h>

/* The library's own sockets lie above these. */
#define CLOSED_DESCRIPTORS 200

/* The workbench follows such a process anyway, and knows it by its pid. */
static bool is_started_by_workbench(void)
{
    const char *pid = getenv(COMMAND_VARIABLE);
    return pid && atoi(pid) == getpid();
}

/* A fork would lose other threads, and Linux's own timers. */
static bool can_move(void)
{
    struct stat threads;
    struct itimerval alarm;
    char first;
    int timers = open("/proc/self/timers", O_RDONLY | O_CLOEXEC);
    bool has_timers = timers >= 0 && read(timers, &first, 1) > 0;
    if (timers >= 0)
        close(timers);
    return !has_timers && getitimer(ITIMER_REAL, &alarm) == 0 && !timerisset(&alarm.it_value) &&
           stat("/proc/self/task", &threads) == 0 && threads.st_nlink == 3;
}

/* Returns in a child that has taken this process's place, which then ends with `status`. */
static int move_to_child(int status)
{
    int done[2];
    pid_t parent = getpid();
    if (pipe2(done, O_CLOEXEC) < 0)
        return -1;
    pid_t child = fork();
    if (child == 0 && neutrino_has_world())
        neutrino_ask((struct packet){.operation = TAKE_OVER, .pid = parent}, NO_PARTS);
    close(done[1]);
    while (child > 0 && read(done[0], &(char){0}, 1) < 0 && errno == EINTR)
        continue;
    if (child > 0)
        _exit(status);
    close(done[0]);
    return child;
}

int procmgr_daemon(int status, unsigned flags)
{
    if (!is_started_by_workbench()) {
        if (!can_move())
            neutrino_explain(
                "On Linux, procmgr_daemon cannot release the parent of a process that has threads "
                "or signal timers. Start this program as a service of the run.");
        else if (move_to_child(status) < 0)
            return -1;
    }
    if (!(flags & PROCMGR_DAEMON_NOCHDIR) && chdir("/") < 0)
        return -1;
    if (!(flags & PROCMGR_DAEMON_KEEPUMASK))
        umask(0);
    for (int fd = STDERR_FILENO + 1; !(flags & PROCMGR_DAEMON_NOCLOSE) && fd < CLOSED_DESCRIPTORS; fd++)
        close(fd);
    if (!(flags & PROCMGR_DAEMON_NODEVNULL)) {
        int null = open("/dev/null", O_RDWR);
        for (int fd = 0; fd <= STDERR_FILENO; fd++)
            dup2(null, fd);
        if (null > STDERR_FILENO)
            close(null);
    }
    setsid();
    return getsid(0);
}
