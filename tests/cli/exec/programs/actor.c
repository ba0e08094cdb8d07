/* Does what its arguments say, one after another. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern char **environ;

static void copy(FILE *from, FILE *to)
{
    char chunk[4096];
    if (!from || !to)
        exit(66);
    for (size_t size; (size = fread(chunk, 1, sizeof chunk, from)) > 0;)
        fwrite(chunk, 1, size, to);
    fflush(to);
}

static void on_signal(int number)
{
    _exit(number == SIGINT ? 41 : 42);
}

static void fall(volatile int *nowhere)
{
    *nowhere = 1; /* The crash. */
}

static void flood(long megabytes)
{
    static unsigned words[1 << 18];
    for (unsigned next = 0; megabytes-- > 0; fwrite(words, 1, sizeof words, stdout))
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            words[i] = next++;
}

/* Writes its pid and that of a child in another session, and sleeps. */
static void hang(void)
{
    pid_t child = fork();
    if (child == 0)
        setsid();
    else
        printf("pids %d %d\n", getpid(), child), fflush(stdout);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    for (char **word = argv + 1; word < argv + argc; word++) {
        const char *verb = *word;
        if (!strcmp(verb, "out")) fputs(*++word, stdout);
        if (!strcmp(verb, "err")) fputs(*++word, stderr);
        if (!strcmp(verb, "flush")) fflush(stdout);
        if (!strcmp(verb, "cat")) copy(stdin, stdout);
        if (!strcmp(verb, "show")) copy(fopen(*++word, "r"), stdout);
        if (!strcmp(verb, "save")) copy(stdin, fopen(*++word, "w"));
        if (!strcmp(verb, "mark")) fclose(fopen("state", "w"));
        if (!strcmp(verb, "marked") && access("state", F_OK)) return 67;
        if (!strcmp(verb, "gate")) while (access("state", F_OK)) usleep(1000);
        if (!strcmp(verb, "byte")) putchar(read(0, &(char){0}, 1) == 1 ? 'y' : 'n');
        if (!strcmp(verb, "tty")) putchar('0' + isatty(1));
        if (!strcmp(verb, "env")) for (char **each = environ; *each; each++) puts(*each);
        if (!strcmp(verb, "flood")) flood(atol(*++word));
        if (!strcmp(verb, "catch")) signal(SIGINT, on_signal), signal(SIGTERM, on_signal);
        if (!strcmp(verb, "raise")) raise(atoi(*++word));
        if (!strcmp(verb, "crash")) fall(NULL);
        if (!strcmp(verb, "hang")) hang();
        if (!strcmp(verb, "exit")) return atoi(*++word);
    }
    return fflush(stdout) ? 68 : 0;
}
