/* Stand-in for QNX's dumper. It traces a program and its children, and has `rewrite` put its cores in QNX's layout.
 *
 *   dumper -p PID -d DIR            a core of a running process
 *   dumper --follow PID FOLDER      for preload.c
 *
 * Files in FOLDER change its ways: running, compresses, refuses-live, holds (a killed program cannot end). */
#include "base/portable.h"

#include <dirent.h>
#include <sys/resource.h>

#include "cores/core_linux.h"
#include "crashes/trace_linux.h"

static struct tracee program;
static const char *cores;

static bool is_set(const char *file)
{
    return access(file, F_OK) == 0;
}

/* As on QNX, the name has no pid in it, so the next crash overwrites the core. */
static char *publish(pid_t pid, char *linux_core, const char *directory)
{
    char name[PATH_MAX];
    proc_executable(pid, name);
    char *path = format_text("%s/%s.core%s", directory, base_name(name), is_set("compresses") ? ".gz" : "");
    pid_t child = fork();
    if (child == 0) {
        execl("./rewrite", "rewrite", linux_core, path, NULL);
        _exit(1);
    }
    waitpid(child, NULL, 0);
    unlink(linux_core);
    return path;
}

static void announce(pid_t pid, const char *path)
{
    if (symlink(path, format_text("paths/%d", pid)) == -1)
        return;
    DIR *clients = opendir("events");
    for (struct dirent *entry; (entry = readdir(clients));) {
        int fd = open(format_text("events/%s", entry->d_name), O_WRONLY | O_NONBLOCK);
        if (fd != -1)
            write_all(fd, &pid, sizeof pid);
        close_descriptor(&fd);
    }
    closedir(clients);
}

/* The process is held meanwhile, so the pulse comes before its parent hears of the end. */
static void dump_crash(struct tracee *process, const struct pid_list *threads, const siginfo_t *signal)
{
    if (!is_set("running") || signal->si_signo == SIGPIPE)
        return;
    char *core = write_core(format_text("requests/%d.linux", process->pid), process->pid, threads, signal);
    if (core)
        announce(process->pid, publish(threads->pids[0], core, cores));
}

static void dump_live(pid_t pid)
{
    char directory[PATH_MAX] = {0}, *request = format_text("requests/%d", pid);
    struct snapshot snapshot = {.pid = pid, .path = format_text("%s.linux", request)};
    if (readlink(request, directory, sizeof directory - 1) > 0)
        trace_snapshots(&program, &snapshot, 1);
    if (snapshot.written)
        publish(pid, snapshot.written, directory);
    unlink(request);
}

static void trace_to_the_end(const sigset_t *awaited)
{
    for (pid_t tid = 0; tid != -1;) {
        siginfo_t sent;
        if (sigwaitinfo(awaited, &sent) == SIGRTMIN)
            dump_live(sent.si_value.sival_int);
        while (is_set("holds"))
            sleep_us(10000);
        for (int status; (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;)
            trace_handle(&program, tid, status);
    }
}

static int follow(pid_t pid, const char *folder)
{
    int ready[2];
    if (chdir(folder) == -1 || !open_pipe(ready))
        return 1;
    if (fork() > 0) {
        close(ready[1]);
        return (int)read_some(ready[0], &(char){0}, 1);
    }
    setsid();
    leave_standard_streams();
    sigset_t awaited;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGCHLD);
    sigaddset(&awaited, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    program = (struct tracee){.pid = pid};
    cores = format_text("%s/cores", folder);
    prlimit(pid, RLIMIT_CORE, &(struct rlimit){0, 0}, NULL);
    trace_begin(&program, &(struct trace_observer){.crashed = dump_crash});
    if (program.untraced_because)
        return 1;
    close(ready[1]);
    trace_to_the_end(&awaited);
    return 0;
}

static int request_dump(pid_t pid, const char *directory)
{
    char *request = format_text("requests/%d", pid);
    pid_t tracer = (pid_t)proc_status(pid, "TracerPid", 10);
    if (chdir(getenv("STANDIN_DUMPER")) == -1 || is_set("refuses-live"))
        die("dumper: unable to attach to process %d: Permission denied", pid);
    if (!tracer || symlink(directory, request) == -1 ||
        sigqueue(tracer, SIGRTMIN, (union sigval){.sival_int = pid}) == -1)
        die("dumper: no such process: %d", pid);
    for (struct stat status; lstat(request, &status) == 0 && kill(tracer, 0) == 0;)
        sleep_us(5000);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 4 && strcmp(argv[1], "--follow") == 0)
        return follow(atoi(argv[2]), argv[3]);
    if (argc == 5 && strcmp(argv[1], "-p") == 0 && strcmp(argv[3], "-d") == 0)
        return request_dump(atoi(argv[2]), argv[4]);
    die("dumper: illegal option");
}
