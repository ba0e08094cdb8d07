#include "trace_linux.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "../base/signals.h"
#include "../cores/core_linux.h"
#include "breaks_linux.h"
#include "calls_linux.h"
#include "release_linux.h"
#include "restarts_linux.h"

#define EVENT_STOP 128
#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)
/* A thread in an uninterruptible wait never stops, and is left out of the core. */
#define STOP_WAIT_MS 1000
#define OPTIONS                                                                                              \
    (PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC |                   \
     PTRACE_O_TRACEEXIT | PTRACE_O_TRACESECCOMP | PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL)

static const struct trace_observer *observer;

/* Stopped threads, each with the status that it stopped with. */
struct halt {
    struct pid_list threads;
    int *statuses;
    /* The process is not traced otherwise. */
    bool attaches;
    /* Only for a snapshot, with an array of the calls that its threads were in. */
    struct snapshot *snapshot;
    struct buffer calls;
};

static void halt_add(struct halt *halt, pid_t tid, int status)
{
    pid_list_add(&halt->threads, tid);
    halt->statuses = resize(halt->statuses, halt->threads.count * sizeof status);
    halt->statuses[halt->threads.count - 1] = status;
}

static void halt_deinit(struct halt *halt)
{
    pid_list_deinit(&halt->threads);
    free(halt->statuses);
    buffer_deinit(&halt->calls);
}

void trace_begin(struct tracee *program, const struct trace_observer *given)
{
    observer = given;
    program->runs_the_program = true;
    if (ptrace(PTRACE_SEIZE, program->pid, NULL, (void *)(uintptr_t)OPTIONS) == -1)
        program->untraced_because =
            "ptrace is not allowed here; see kernel.yama.ptrace_scope, or the container's profile";
}

/* The descendants are listed behind the program. */
static struct tracee *find_process(struct tracee *program, pid_t pid)
{
    struct tracee *process = program->ended ? program->next : program;
    while (process && process->pid != pid)
        process = process->next;
    return process;
}

/* The process that a stopped thread belongs to. One that is new is added to the list. */
static struct tracee *process_of(struct tracee *program, pid_t tid)
{
    /* Much cheaper than /proc, for a program that starts thousands of threads. */
    if (!program->ended && syscall(SYS_tgkill, program->pid, tid, 0) == 0)
        return program;
    struct tracee *process = find_process(program, tid);
    pid_t pid = process ? tid : (pid_t)proc_status(tid, "Tgid", 10);
    if (pid > 0 && !(process = find_process(program, pid))) {
        process = resize(NULL, sizeof *process);
        *process = (struct tracee){
            .pid = pid, .watched = pid, .stops_to_watch = release_stops_to_watch(), .next = program->next};
        program->next = process;
    }
    return process;
}

static void forget_memory(struct tracee *process)
{
    free(process->fault);
    free(process->unwritten);
    process->fault = NULL;
    process->unwritten = NULL;
}

static void forget(struct tracee *program, struct tracee *process)
{
    forget_memory(process);
    for (struct tracee **link = &program->next; *link; link = &(*link)->next)
        if (*link == process) {
            *link = process->next;
            free(process);
            return;
        }
}

static void await_stop(struct tracee *program, struct halt *halt, pid_t tid, int64_t until)
{
    for (long pause_us = 20;; pause_us += pause_us < 5000 ? pause_us : 0) {
        int status;
        pid_t reported = waitpid(tid, &status, __WALL | WNOHANG);
        if (reported == tid && WIFSTOPPED(status))
            halt_add(halt, tid, status);
        else if (reported == tid && tid == program->pid)
            trace_handle(program, tid, status);
        if (reported != 0 || now_ms() >= until || proc_is_zombie(tid))
            return;
        sleep_us(pause_us);
    }
}

/* Notes the call that a thread is in. Returns false if the thread has to be left asleep. */
static bool may_pause(struct halt *halt, pid_t tid)
{
    struct call call;
    if (halt->snapshot && pid_list_has(&halt->snapshot->unpaused, tid))
        return false;
    if (!halt->snapshot || !call_read(tid, &call))
        return true;
    bool is_held = halt->snapshot->is_held && halt->snapshot->is_held(halt->snapshot->pid, tid, call.number);
    if (is_held || (halt->snapshot->goes_on && call_would_be_cut_short(&call))) {
        pid_list_add(&halt->snapshot->unpaused, tid);
        return false;
    }
    buffer_append(&halt->calls, &call, sizeof call);
    return true;
}

/* Threads may be starting others, so this goes on until a listing shows no new one. */
static void halt_threads(struct tracee *program, pid_t pid, struct halt *halt)
{
    struct pid_list asked = {0};
    int64_t until = now_ms() + STOP_WAIT_MS;
    int reason = ESRCH;
    size_t awaited;
    do {
        awaited = asked.count;
        struct pid_list listed = proc_list(pid, "task");
        for (size_t i = 0; i < listed.count; i++) {
            pid_t tid = listed.pids[i];
            if (pid_list_has(&asked, tid) || pid_list_has(&halt->threads, tid) || !may_pause(halt, tid))
                continue;
            if ((!halt->attaches || ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0) &&
                ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) == 0)
                pid_list_add(&asked, tid);
            else
                reason = errno;
        }
        pid_list_deinit(&listed);
        for (size_t i = awaited; i < asked.count; i++)
            await_stop(program, halt, asked.pids[i], until);
    } while (asked.count > awaited && now_ms() < until);
    pid_list_deinit(&asked);
    errno = reason;
}

static void detach(pid_t tid, int status)
{
    bool is_signal = status >> 16 == 0 && WSTOPSIG(status) != SYSTEM_CALL_STOP;
    ptrace(PTRACE_DETACH, tid, NULL, (void *)(uintptr_t)(is_signal ? WSTOPSIG(status) : 0));
}

/* The thread that asked goes last, since it is about to rely on the others being free. */
static void release(struct tracee *program, struct tracee *process, pid_t tid, int status, const char *reason)
{
    struct halt halt = {0};
    halt_add(&halt, tid, status);
    halt_threads(program, process->pid, &halt);
    if (observer->leaving)
        observer->leaving(process);
    for (size_t i = halt.threads.count; i-- > 0;)
        detach(halt.threads.pids[i], halt.statuses[i]);
    halt_deinit(&halt);
    process->untraced_because = reason;
    forget(program, process);
}

void trace_park(struct tracee *program, pid_t pid, const char *reason)
{
    struct halt halt = {0};
    struct tracee *process = find_process(program, pid);
    if (proc_status(pid, "TracerPid", 10) == (unsigned)getpid())
        halt_threads(program, pid, &halt);
    kill(pid, SIGSTOP);
    for (size_t i = 0; i < halt.threads.count; i++)
        detach(halt.threads.pids[i], halt.statuses[i]);
    halt_deinit(&halt);
    if (process) {
        process->untraced_because = reason;
        forget(program, process);
    }
}

struct tracee *trace_again(struct tracee *program, pid_t pid)
{
    /* With no observer, the run asked not to be traced. */
    if (!observer || ptrace(PTRACE_SEIZE, pid, NULL, (void *)(uintptr_t)OPTIONS) == -1)
        return NULL;
    for (bool has_found = true; has_found;) {
        has_found = false;
        struct pid_list threads = proc_list(pid, "task");
        for (size_t i = 0; i < threads.count; i++)
            has_found |= ptrace(PTRACE_SEIZE, threads.pids[i], NULL, (void *)(uintptr_t)OPTIONS) == 0;
        pid_list_deinit(&threads);
    }
    struct tracee *process = process_of(program, pid);
    if (process) {
        process->untraced_because = NULL;
        process->stops_to_watch = 0;
    }
    return process;
}

bool trace_is_handled(pid_t tid, int signal)
{
    return (proc_status(tid, "SigCgt", 16) | proc_status(tid, "SigIgn", 16)) >> (signal - 1) & 1;
}

/* The other threads stay stopped: the signal, once delivered, ends them, and no other can get in first. */
static void report_crash(struct tracee *program, struct tracee *process, pid_t tid, int status,
                         const siginfo_t *signal)
{
    struct halt halt = {0};
    halt_add(&halt, tid, status);
    process->crash_signal = signal->si_signo;
    halt_threads(program, process->pid, &halt);
    observer->crashed(process, &halt.threads, signal);
    /* A thread that is exiting already takes no further signal, so it has to be let go. */
    for (size_t i = 1; i < halt.threads.count; i++)
        if (halt.statuses[i] >> 16 == PTRACE_EVENT_EXIT)
            ptrace(PTRACE_CONT, halt.threads.pids[i], NULL, NULL);
    halt_deinit(&halt);
}

static void notice_signal(struct tracee *program, struct tracee *process, pid_t tid, int status)
{
    siginfo_t signal;
    int number = WSTOPSIG(status);
    /* SIGPIPE is how the programs of a pipeline end, and SIGQUIT is how many servers end their workers. */
    bool matters = number == SIGPIPE ? process->runs_the_program
                                     : signal_dumps_core(number) && (number != SIGQUIT || process == program);
    if (!matters || process->crash_signal || ptrace(PTRACE_GETSIGINFO, tid, NULL, &signal) == -1)
        return;
    if (process->resent.si_signo == number) {
        signal = process->resent;
        process->resent.si_signo = 0;
        ptrace(PTRACE_SETSIGINFO, tid, NULL, &signal);
    }
    if (!trace_is_handled(tid, signal.si_signo))
        report_crash(program, process, tid, status, &signal);
    else if (observer->handled)
        observer->handled(process, tid, &signal);
}

/* Returns why the process has to be let go, or NULL. */
static const char *notice_stop(struct tracee *program, struct tracee *process, pid_t tid, int status)
{
    unsigned long message;
    struct tracee *child;
    const char *reason;
    switch (status >> 16) {
    case 0:
        if (WSTOPSIG(status) == SYSTEM_CALL_STOP) {
            process->stops_to_watch--;
            if (observer->calling)
                observer->calling(process, tid);
            return release_before_call(tid);
        }
        notice_signal(program, process, tid, status);
        return NULL;
    case PTRACE_EVENT_SECCOMP:
        return "it had been let go, so that LeakSanitizer could check it";
    case PTRACE_EVENT_FORK:
    case PTRACE_EVENT_VFORK:
        if (ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message) == -1 || proc_is_zombie((pid_t)message) ||
            !(child = process_of(program, (pid_t)message)))
            return NULL;
        /* A child of vfork() is about to become another program, and may have done so already. */
        child->runs_the_program = process->runs_the_program && status >> 16 == PTRACE_EVENT_FORK;
        if (observer->forked)
            observer->forked(process, tid, child);
        return NULL;
    case PTRACE_EVENT_EXEC:
        forget_memory(process);
        process->runs_the_program = process == program;
        process->watched = process->pid;
        process->stops_to_watch = process == program ? 0 : release_stops_to_watch();
        if (!process->parked_at_exec_because)
            return release_after_exec(tid);
        kill(process->pid, SIGSTOP);
        reason = process->parked_at_exec_because;
        process->parked_at_exec_because = NULL;
        return reason;
    case PTRACE_EVENT_EXIT:
        if (observer->exiting && ptrace(PTRACE_GETEVENTMSG, tid, NULL, &message) == 0)
            observer->exiting(process, tid, (int)message);
        return NULL;
    }
    return NULL;
}

void trace_handle(struct tracee *program, pid_t tid, int status)
{
    struct tracee *process = WIFSTOPPED(status) ? process_of(program, tid) : find_process(program, tid);
    if (!WIFSTOPPED(status)) {
        if (process) {
            process->ended = true;
            process->wait_status = status;
            forget(program, process);
        }
        return;
    }
    int event = status >> 16, signal = WSTOPSIG(status);
    if (event == EVENT_STOP ? signal != SIGTRAP : event == 0 && signal != SYSTEM_CALL_STOP)
        restart_call_to_shim(tid);
    if (event == EVENT_STOP && signal != SIGTRAP) {
        /* Job control: the thread stays stopped until SIGCONT. */
        ptrace(PTRACE_LISTEN, tid, NULL, NULL);
        return;
    }
    if (event == 0 && signal == SIGTRAP && is_break_for_tracer(tid)) {
        ptrace(PTRACE_CONT, tid, NULL, NULL);
        return;
    }
    const char *reason = process ? notice_stop(program, process, tid, status) : NULL;
    if (reason) {
        release(program, process, tid, status, reason);
        return;
    }
    bool watched = process && process->watched == tid && process->stops_to_watch > 0;
    uintptr_t passed_on = event == 0 && signal != SYSTEM_CALL_STOP ? (uintptr_t)signal : 0;
    ptrace(watched ? PTRACE_SYSCALL : PTRACE_CONT, tid, NULL, (void *)passed_on);
}

static void write_snapshot(struct snapshot *snapshot, const struct halt *halt)
{
    struct pid_list threads = {0};
    for (size_t i = 0; i < halt->threads.count; i++)
        pid_list_add(&threads, halt->threads.pids[i]);
    for (size_t i = 0; i < snapshot->unpaused.count; i++)
        pid_list_add(&threads, snapshot->unpaused.pids[i]);
    if (threads.count > 0) {
        snapshot->written = write_core(snapshot->path, snapshot->pid, &threads, NULL);
        snapshot->error = errno;
    }
    pid_list_deinit(&threads);
}

static void resume(struct tracee *program, const struct halt *halt)
{
    const struct call *calls = (const struct call *)(void *)halt->calls.memory;
    for (size_t i = 0; i < halt->threads.count; i++) {
        pid_t tid = halt->threads.pids[i];
        int status = halt->statuses[i];
        /* Any other stop is a signal's, which would have interrupted the call anyway. */
        bool is_our_stop = WSTOPSIG(status) == (status >> 16 == EVENT_STOP ? SIGTRAP : SYSTEM_CALL_STOP);
        for (size_t at = 0; is_our_stop && at < buffer_size(&halt->calls) / sizeof *calls; at++)
            if (calls[at].tid == tid)
                call_repeat_if_interrupted(&calls[at]);
        if (halt->attaches)
            detach(tid, status);
        else
            trace_handle(program, tid, status);
    }
}

void trace_snapshots(struct tracee *program, struct snapshot *snapshots, size_t count)
{
    struct halt *halts = resize(NULL, count * sizeof *halts);
    for (size_t i = 0; i < count; i++) {
        pid_t pid = snapshots[i].pid;
        struct tracee *process = find_process(program, pid);
        halts[i] =
            (struct halt){.attaches = process ? process->untraced_because != NULL
                                              : proc_status(pid, "TracerPid", 10) != (unsigned)getpid()};
        halts[i].snapshot = &snapshots[i];
        errno = ESRCH;
        if (!(process && process->crash_signal))
            halt_threads(program, pid, &halts[i]);
        snapshots[i].error = errno;
    }
    for (size_t i = 0; i < count; i++)
        write_snapshot(&snapshots[i], &halts[i]);
    for (struct halt *halt = halts; halt < halts + count; halt++) {
        resume(program, halt);
        halt_deinit(halt);
    }
    free(halts);
}
