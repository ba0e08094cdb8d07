/* Checks QNX's message passing fact by fact, on QNX or on Linux. With arguments, it runs only those checks.
 * It prints "NAME: ok", "NAME: skipped: WHY" or "NAME: differs: HOW", and exits with 1 if any differs. */
#include "checks.h"

#define PATIENCE_S 30

static int run(const struct check *check)
{
    int status = 0;
    printf("%s: ", check->name);
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        setpgid(0, 0);
        alarm(PATIENCE_S);
        check->run();
        puts("ok");
        exit(0);
    }
    waitpid(child, &status, 0);
    kill(-child, SIGKILL);
    if (WIFSIGNALED(status))
        printf("differs: it %s\n", WTERMSIG(status) == SIGALRM ? "hung" : "crashed");
    return status != 0;
}

int main(int argc, char **argv)
{
    const struct check *lists[] = {MESSAGE_CHECKS, PULSE_CHECKS, FILE_CHECKS};
    int differs = 0;
    for (size_t i = 0; i < sizeof lists / sizeof *lists; i++)
        for (const struct check *check = lists[i]; check->name; check++) {
            int is_wanted = argc == 1;
            for (int word = 1; word < argc; word++)
                is_wanted |= strcmp(argv[word], check->name) == 0;
            differs |= is_wanted && run(check);
        }
    return differs;
}
