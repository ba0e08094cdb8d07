/* Preloaded into every process of a stand-in target. It hands each QNX program to dumper as it starts. */
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static int is_qnx_loader(struct dl_phdr_info *object, size_t size, void *unused)
{
    (void)size, (void)unused;
    return strstr(object->dlpi_name, "ldqnx") != NULL;
}

static int is_traced(void)
{
    char status[4096] = {0};
    FILE *file = fopen("/proc/self/status", "r");
    int traced = fread(status, 1, sizeof status - 1, file) && !strstr(status, "TracerPid:\t0");
    fclose(file);
    return traced;
}

static void hand_to_dumper(void)
{
    char program[1024], pid[16];
    const char *folder = getenv("STANDIN_DUMPER");
    snprintf(program, sizeof program, "%s/dumper", folder);
    snprintf(pid, sizeof pid, "%d", getpid());
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    pid_t child = fork();
    if (child == 0) {
        /* With no PATH, the stand-in pidin does not list it. */
        char *environment[] = {NULL};
        execle(program, "dumper", "--follow", pid, folder, NULL, environment);
        _exit(1);
    }
    waitpid(child, NULL, 0);
}

/* The fault comes again once this returns. */
static void hand_over_at_fault(int number)
{
    signal(number, SIG_DFL);
    hand_to_dumper();
}

/* QNX's dumper is no tracer, but this one is. So a program that a debugger is to have is left free for it. */
__attribute__((constructor)) static void begin(void)
{
    if (!getenv("STANDIN_DUMPER") || !dl_iterate_phdr(is_qnx_loader, NULL) || is_traced() ||
        strstr(program_invocation_short_name, "qnx-workbench-"))
        return;
    if (getenv("QNX_WORKBENCH_GATE") || getenv("STANDIN_DEBUGGED") ||
        strcmp(program_invocation_short_name, "selftest-debugged") == 0) {
        prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
        signal(SIGSEGV, hand_over_at_fault);
    } else {
        hand_to_dumper();
    }
}
