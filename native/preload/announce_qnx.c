/* Each process of a run adds its pid to a file that the runner reads. QNX hands orphans to procnto, so one
 * that has left the program's session could not otherwise be told from a stranger. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static char path[PATH_MAX];

static void announce(void)
{
    int saved = errno;
    pid_t pid = getpid();
    int fd = open(path, O_WRONLY | O_APPEND);
    if (fd != -1) {
        while (write(fd, &pid, sizeof pid) == -1 && errno == EINTR)
            continue;
        close(fd);
    }
    errno = saved;
}

__attribute__((constructor)) static void join_the_run(void)
{
    const char *named = getenv("QNX_WORKBENCH_PROCESSES");
    if (!named)
        return;
    snprintf(path, sizeof path, "%s", named);
    announce();
    pthread_atfork(NULL, NULL, announce);
}
