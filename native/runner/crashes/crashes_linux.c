#include "crashes_linux.h"

#include <sys/syscall.h>

#include "../cores/core_linux.h"
#include "../runs/fatal.h"
#include "handled_linux.h"
#include "unwritten_linux.h"

#define MAX_STOPS_IN_HANDLER 400

static struct tracee *program;
static const char *directory;
static struct spool *spool;
static void (*on_program_exit)(void);
static bool is_killing;
/* Of the program's own crash. */
static char *core_path;
static int core_errno;
static int64_t core_ms;

/* A thread that waited in another system call was not flushing. Of the others nothing is known. */
static bool may_have_been_flushing(pid_t tid)
{
    struct registers last;
    return proc_status(tid, "Threads", 10) > 1 || !registers_read(tid, &last) || (int64_t)last.call < 0 ||
           last.call == SYS_write || last.call == SYS_writev;
}

static bool is_in_handler(const struct handled_fault *fault)
{
    return fault->stayed_blocked || handled_is_unfinished(fault);
}

/* `threads` is NULL for the process's handled fault. */
static void report(struct tracee *process, pid_t tid, const struct pid_list *threads, const siginfo_t *signal)
{
    char executable[PATH_MAX];
    proc_executable(tid, executable);
    struct fatal_event fatal = {
        .pid = process->pid,
        .is_child = process != program,
        .executable = executable,
        .signal = signal->si_signo,
        .core_error = process != program ? fatal_refuse_child_core() : NULL,
        .handled = threads ? 0 : process->fault->count,
        .in_handler = !threads && is_in_handler(process->fault),
    };
    char *path = format_text("%s/core.%ld", directory, (long)process->pid), *written = NULL;
    if (!fatal.core_error) {
        fatal.core_path = written = threads ? write_core(path, process->pid, threads, signal)
                                            : handled_write_core(process->fault, path, process->pid);
        fatal.core_error = strerror(errno);
    }
    fatal_report(spool, &fatal);
    free(written);
    free(path);
}

static void forget_fault(struct tracee *process)
{
    free(process->fault);
    process->fault = NULL;
}

static void crashed(struct tracee *process, const struct pid_list *threads, const siginfo_t *given)
{
    pid_t tid = threads->pids[0];
    siginfo_t signal = *given;
    if (process->fault && handled_is_repeated(process->fault, process->pid, tid, given)) {
        /* Raised again, it would lack its address. */
        signal = process->fault->signal;
        forget_fault(process);
    }
    unwritten_rescue(&process->unwritten, tid, false);
    if (process != program) {
        /* One report for each descendant. Its stack shows a handler that it crashed in. */
        forget_fault(process);
        report(process, tid, threads, &signal);
        return;
    }
    int64_t began_at = now_ms();
    char *path = format_text("%s/core", directory);
    core_path = write_core(path, process->pid, threads, &signal);
    core_errno = errno;
    core_ms = now_ms() - began_at;
    free(path);
}

static void handled(struct tracee *process, pid_t tid, const siginfo_t *signal)
{
    /* pthread_exit() unwinds the stack, so only its calls can tell a handler that ends a thread from one that
     * recovers. Returning and siglongjmp() both unblock the signal. */
    if (handled_remember(&process->fault, process->pid, tid, signal) && tid != process->pid) {
        process->fault->stayed_blocked = true;
        process->watched = tid;
        process->stops_to_watch = MAX_STOPS_IN_HANDLER;
    }
}

static void calling(struct tracee *process, pid_t tid)
{
    struct handled_fault *fault = process->fault;
    if (fault && fault->tid == tid && fault->stayed_blocked &&
        (process->stops_to_watch <= 0 || !handled_is_blocked(fault))) {
        fault->stayed_blocked = false;
        process->stops_to_watch = 0;
    }
}

static void report_fault(struct tracee *process)
{
    report(process, process->fault->tid, NULL, &process->fault->signal);
    forget_fault(process);
}

static void forked(struct tracee *process, pid_t tid, struct tracee *child)
{
    unwritten_inherit(&process->unwritten, tid, &child->unwritten);
}

/* Once the program has gone, an orphan has no parent of the run's left to act on its status. */
static void notice_failed_daemon(struct tracee *process, int status)
{
    char executable[PATH_MAX];
    if (!WIFEXITED(status) || status == 0 || is_killing ||
        !(program->ended || proc_is_zombie(program->pid)) ||
        proc_status(process->pid, "PPid", 10) != (unsigned)getpid())
        return;
    proc_executable(process->pid, executable);
    fatal_report(spool, &(struct fatal_event){.pid = process->pid,
                                              .is_child = true,
                                              .executable = executable,
                                              .exit_code = WEXITSTATUS(status),
                                              .core_error = "it did not crash"});
}

static void exiting(struct tracee *process, pid_t tid, int status)
{
    bool killed_here = WIFSIGNALED(status) && (process == program || is_killing);
    if (process == program && tid == program->pid)
        on_program_exit();
    bool has_reported = false;
    if (process->fault && process->fault->tid == tid) {
        bool in_handler = is_in_handler(process->fault);
        /* After pthread_exit() the process goes on, and will write its own buffers. */
        if (in_handler && handled_is_unfinished(process->fault))
            unwritten_rescue(&process->unwritten, tid, false);
        has_reported = in_handler || (process == program && status != 0);
        if (has_reported)
            report_fault(process);
        forget_fault(process);
    }
    if (killed_here)
        unwritten_rescue(&process->unwritten, tid, may_have_been_flushing(tid));
    else if (process != program && tid == process->pid && !has_reported && !process->crash_signal)
        notice_failed_daemon(process, status);
}

/* A handler that calls exit() reaches the leak check. */
static void leaving(struct tracee *process)
{
    if (process->fault && handled_is_unfinished(process->fault))
        report_fault(process);
}

void crashes_watch(struct tracee *watched, const char *run_directory, struct spool *run_spool,
                   void (*on_exit)(void))
{
    static const struct trace_observer observer = {crashed, handled, calling, forked, exiting, leaving};
    program = watched;
    directory = run_directory;
    spool = run_spool;
    on_program_exit = on_exit;
    trace_begin(program, &observer);
}

void crashes_expect_kills(void)
{
    is_killing = true;
}

void crashes_report_core(const struct tracee *watched, bool expected, struct buffer *fields)
{
    if (core_path) {
        field_add(fields, "dumper", "notified");
        field_add(fields, "core_path", "%s", core_path);
        field_add(fields, "core_ready_ms", "%lld", (long long)core_ms);
    } else if (watched->untraced_because && (expected || !program)) {
        field_add(fields, "dumper", "unavailable");
        field_add(fields, "dumper_error", "%s", watched->untraced_because);
    } else if (!expected) {
        field_add(fields, "dumper", "not_applicable");
    } else {
        field_add(fields, "dumper", "error");
        field_add(fields, "dumper_error", "the core could not be written: %s",
                  watched->crash_signal ? strerror(core_errno) : "the kernel ended the program outright");
    }
}
