/* What `qnx-workbench selftest` runs on a target. The first argument says how to behave. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/slog2.h>
#include <unistd.h>

static pthread_mutex_t locks[2] = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_MUTEX_INITIALIZER};
static pthread_barrier_t both_hold_one;

static int echo(char **arguments)
{
    for (; *arguments; arguments++)
        printf("[%s]", *arguments);
    fputs("to stderr", stderr);
    return 7;
}

static int greet(void)
{
    char name[40];
    while (fgets(name, sizeof name, stdin))
        printf("hello %s", name);
    return 0;
}

static int write_log(const char *message)
{
    slog2_buffer_set_config_t config = {
        .num_buffers = 1,
        .buffer_set_name = "selftest",
        .verbosity_level = SLOG2_INFO,
        .buffer_config = {{.buffer_name = "main", .num_pages = 1}},
    };
    slog2_buffer_t buffer;
    return slog2_register(&config, &buffer, 0) != 0 || slog2c(buffer, 0, SLOG2_WARNING, message) != 0;
}

static int hang_with_a_child(void)
{
    pid_t child = fork();
    if (child < 0)
        return 1;
    if (child > 0) {
        printf("%ld", (long)child);
        fflush(stdout);
    }
    for (;;)
        pause();
}

static void *follow_null(void *nothing)
{
    volatile int answer = 42;
    *(volatile int *)nothing = answer; /* The crash. */
    return nothing;
}

static void *take_both(void *first)
{
    pthread_mutex_lock(first);
    pthread_barrier_wait(&both_hold_one);
    pthread_mutex_lock(first == &locks[0] ? &locks[1] : &locks[0]);
    return NULL;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    pthread_t workers[2];
    if (strcmp(mode, "echo") == 0)
        return echo(argv + 2);
    if (strcmp(mode, "greet") == 0)
        return greet();
    if (strcmp(mode, "log") == 0 && argc > 2)
        return write_log(argv[2]);
    if (strcmp(mode, "hang") == 0)
        return hang_with_a_child();
    if (strcmp(mode, "crash") == 0)
        return pthread_create(&workers[0], NULL, follow_null, NULL) || pthread_join(workers[0], NULL);
    if (strcmp(mode, "deadlock") == 0) {
        /* A report starts it with no runner, and a cut link must not leave it behind. */
        alarm(120);
        pthread_barrier_init(&both_hold_one, NULL, 2);
        for (int i = 0; i < 2; i++)
            pthread_create(&workers[i], NULL, take_both, &locks[i]);
        return pthread_join(workers[0], NULL);
    }
    fputs("usage: probe echo ARGUMENT... | greet | log MESSAGE | hang | crash | deadlock\n", stderr);
    return 2;
}
