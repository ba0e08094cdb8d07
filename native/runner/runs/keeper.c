#include "keeper.h"

#include "../commands.h"
#include "../files/prune.h"
#include "../platform/platform.h"

/* Present once a keeper has seen the last process of an unfinished run end. */
#define CLEARED_FILE "cleared"

static pid_t supervisor;

static void pass_on(int number)
{
    int saved = errno;
    kill(supervisor, number);
    errno = saved;
}

static void on_stop_signals(void (*handler)(int))
{
    const int signals[] = {SIGTERM, SIGHUP, SIGINT};
    struct sigaction action = {0};
    action.sa_handler = handler;
    sigemptyset(&action.sa_mask);
    for (size_t i = 0; i < COUNT(signals); i++)
        sigaction(signals[i], &action, NULL);
}

/* Returns its status as a shell would. It is collected only once nothing will signal its pid again. */
static int await_supervisor(void)
{
    siginfo_t end;
    memset(&end, 0, sizeof end);
    on_stop_signals(pass_on);
    while (waitid(P_PID, (id_t)supervisor, &end, WEXITED | WNOWAIT) == -1 && errno == EINTR)
        continue;
    on_stop_signals(SIG_IGN);
    waitpid(supervisor, NULL, 0);
    return end.si_code == CLD_EXITED ? end.si_status : 128 + end.si_status;
}

static void end_orphans(const char *directory)
{
    for (int64_t until = now_ms() + SURVIVAL_MS; platform_kill_orphans() > 0; sleep_us(1000))
        if (now_ms() >= until)
            return;
    char *path = format_text("%s/" CLEARED_FILE, directory);
    close(open(path, O_WRONLY | O_CREAT | O_EXCL, 0600));
    free(path);
}

int fork_supervisor(const struct request *request, struct spool *spool, int unused)
{
    int life[2];
    signal(SIGCHLD, SIG_DFL);
    platform_prepare(request);
    supervisor = open_pipe(life) ? fork() : -1;
    if (supervisor == -1)
        die("cannot fork: %s", strerror(errno));
    if (supervisor == 0) {
        /* A signal to one group must not reach both. */
        setsid();
        close(life[1]);
        spool_claim(spool->fd, SPOOL_SUPERVISOR);
        return life[0];
    }
    close_descriptor(&unused);
    if (request->detached)
        leave_standard_streams();
    int status = await_supervisor();
    if (status != 0)
        end_orphans(request->directory);
    spool_deinit(spool);
    prune_scratch(request->scratch, request->owner);
    _exit(status);
}

/* Answers with the field `cleared`, with those of `platform_seek_remains`, or with none if it cannot tell. */
int remains_command(char **words)
{
    struct buffer fields = {0};
    char *cleared = format_text("%s/" CLEARED_FILE, words[0]);
    int spool = spool_open(words[0], O_RDWR);
    if (access(cleared, F_OK) == 0)
        field_add(&fields, "cleared", "1");
    else if (spool != -1 && !spool_is_claimed(spool, SPOOL_SUPERVISOR))
        platform_seek_remains(words[0], (pid_t)atol(words[1]), &fields);
    bool sent = frame_write(STDOUT_FILENO, "remains", 0, buffer_data(&fields), buffer_size(&fields));
    buffer_deinit(&fields);
    free(cleared);
    return !sent;
}
