/* Linux: the runner traces its program, and inherits every orphan, so none can slip away with setsid(). */
#include "platform.h"

#include <sys/prctl.h>
#include <sys/resource.h>

#include "../cores/room_linux.h"
#include "../crashes/crashes_linux.h"
#include "../crashes/release_linux.h"
#include "../debugging/loans_linux.h"
#include "../scan/scan_linux.h"
#include "family_linux.h"
#include "world_linux.h"

#define UNTRACED_SETTING "QNX_WORKBENCH_UNTRACED=1"
/* So that a storm of signals cannot hold up the output or the deadline. */
#define MAX_STATUSES_AT_ONCE 256
#define MAX_DUMPED_PROCESSES 8
#define MAX_SAMPLED_PROCESSES 256
#define MAX_SPOOLED_SAMPLE_BYTES (32 << 20)
/* A program that exits with no more than this is not worth a last look for a leak. */
#define FEW_DESCRIPTORS 8
/* One that has grown for a while, and freed this much at its end, needs that look to be cleared. */
#define FREED_KB 128
#define GROWING_MS 2000

static struct tracee program;
static struct spool *spool;
static const char *directory;
static unsigned long long earlier_memory_kills;
static bool sent_kill;
static int64_t began_at;

static void add_snapshots(struct snapshot *snapshots, size_t count, struct buffer *fields)
{
    char executables[MAX_DUMPED_PROCESSES][PATH_MAX];
    for (size_t i = 0; i < count; i++) {
        proc_executable(snapshots[i].pid, executables[i]);
        snapshots[i].is_held = world_holds_thread;
    }
    trace_snapshots(&program, snapshots, count);
    for (size_t i = 0; i < count; i++) {
        long pid = snapshots[i].pid;
        if (snapshots[i].written) {
            field_add(fields, "pid", "%ld", pid);
            field_add(fields, "executable", "%s", executables[i]);
            field_add(fields, "core", "%s", snapshots[i].written);
            for (size_t at = 0; at < snapshots[i].unpaused.count; at++)
                field_add(fields, "unpaused", "%ld", (long)snapshots[i].unpaused.pids[at]);
        } else {
            field_add(fields, "problem", "pid %ld could not be dumped: %s", pid,
                      strerror(snapshots[i].error));
        }
        free(snapshots[i].written);
        pid_list_deinit(&snapshots[i].unpaused);
    }
}

/* dump PID FILE: the stacks of a process that another runner, or nobody, supervises. */
static int dump_command(char **words)
{
    struct buffer fields = {0};
    make_parents(words[1], 0755);
    struct snapshot snapshot = {.pid = (pid_t)atol(words[0]), .path = words[1], .goes_on = true};
    add_snapshots(&snapshot, 1, &fields);
    frame_write(STDOUT_FILENO, "stacks", 0, buffer_data(&fields), buffer_size(&fields));
    buffer_deinit(&fields);
    return 0;
}

int platform_command(int argc, char **argv)
{
    if (strcmp(argv[0], "scan") == 0)
        return scan_main(argc, argv);
    return strcmp(argv[0], "dump") == 0 && argc == 3 ? dump_command(argv + 1) : -1;
}

static bool spool_sample(const char *name);

static void sample_if_leaking(void)
{
    struct pid_list descriptors = proc_list(program.pid, "fd");
    unsigned long long peak_kb = proc_status(program.pid, "VmHWM", 10);
    bool has_freed = peak_kb >= proc_status(program.pid, "VmRSS", 10) + FREED_KB;
    if (descriptors.count > FEW_DESCRIPTORS || (has_freed && now_ms() - began_at >= GROWING_MS))
        spool_sample("last_sample");
    pid_list_deinit(&descriptors);
}

void platform_prepare(const struct request *request)
{
    (void)request;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    world_hold();
}

size_t platform_kill_orphans(void)
{
    pid_t collected;
    while ((collected = waitpid(-1, NULL, __WALL | WNOHANG)) > 0)
        continue;
    if (collected == -1 && errno == ECHILD)
        return 0;
    size_t alive = family_signal(SIGKILL);
    return alive > 0 ? alive : 1;
}

void platform_seek_remains(const char *run_directory, pid_t pid, struct buffer *fields)
{
    (void)pid;
    family_kill_marked(run_directory, fields);
}

/* st_dev will not do: a bind mount may share it. */
int64_t platform_mount_of(const char *path)
{
    char facts[48];
    int fd = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    snprintf(facts, sizeof facts, "/proc/self/fdinfo/%d", fd);
    int64_t mount = (int64_t)read_labelled(facts, "\nmnt_id:", 10);
    close_descriptor(&fd);
    return mount > 0 ? mount : -1;
}

void platform_init(const struct request *request, struct spool *run_spool)
{
    earlier_memory_kills = room_count_kills();
    spool = run_spool;
    directory = request->directory;
    began_at = now_ms();
    loans_init(&program, spool, request->debugged);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
}

bool platform_watch(const struct request *request, pid_t pid)
{
    program.pid = pid;
    for (char **setting = request->environment; *setting; setting++)
        if (strcmp(*setting, UNTRACED_SETTING) == 0 && !request->debugged)
            program.untraced_because = "the run set " UNTRACED_SETTING;
    if (!program.untraced_because)
        crashes_watch(&program, directory, spool, sample_if_leaking);
    return !program.untraced_because;
}

void platform_before_exec(const struct request *request, bool watched)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setenv(RUN_VARIABLE, request->directory, 1);
    /* Under Yama, only ancestors could otherwise see what its threads wait for. */
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    if (request->debugged && !watched)
        die("cannot debug it: ptrace is not allowed here");
    if (!watched)
        return;
    /* LeakSanitizer traces the process itself, and fails it if a debugger does. */
    if (request->debugged)
        put_first_in_variable("LSAN_OPTIONS", "detect_leaks=0");
    struct rlimit core;
    getrlimit(RLIMIT_CORE, &core);
    core.rlim_cur = 0;
    setrlimit(RLIMIT_CORE, &core);
    release_prepare(request->path);
}

int platform_period_ms(void)
{
    return 60000;
}

enum progress platform_attend(struct ending *ending)
{
    int handled = 0, status;
    for (pid_t tid; handled < MAX_STATUSES_AT_ONCE && (tid = waitpid(-1, &status, __WALL | WNOHANG)) > 0;
         handled++)
        trace_handle(&program, tid, status);
    if (handled == MAX_STATUSES_AT_ONCE)
        return PROGRAM_NEEDS_ATTENTION;
    if (!program.ended)
        return PROGRAM_RUNS;
    ending->signal = WIFSIGNALED(program.wait_status) ? WTERMSIG(program.wait_status) : 0;
    if (ending->signal && program.crash_signal)
        ending->signal = program.crash_signal;
    ending->exit_code = WIFEXITED(program.wait_status) ? WEXITSTATUS(program.wait_status) : 0;
    return PROGRAM_ENDED;
}

size_t platform_signal_family(int signal)
{
    bool childless = false;
    if (program.ended) {
        platform_attend(&(struct ending){0});
        childless =
            waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT | __WALL) == -1 && errno == ECHILD;
    }
    if (childless)
        return 0;
    /* Ctrl+C may be survived, and a daemon that fails later must still be reported. */
    if (signal && signal != SIGINT)
        crashes_expect_kills();
    sent_kill |= signal == SIGKILL && !program.ended;
    size_t alive = family_signal(signal);
    /* A child remains even if the listing missed it, as when it was being handed to us. */
    return alive > 0 ? alive : 1;
}

void platform_adopt(const struct frame *order)
{
    (void)order;
}

static bool spool_sample(const char *name)
{
    static size_t spooled;
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return false;
    struct pid_list family = proc_descendants(getpid());
    if (family.count > 0)
        scan_processes(out, family.pids,
                       family.count < MAX_SAMPLED_PROCESSES ? family.count : MAX_SAMPLED_PROCESSES);
    fclose(out);
    /* An empty sample still answers the order. */
    if (size > MAX_FRAME_BYTES || (!spool->attached && (spooled += size) > MAX_SPOOLED_SAMPLE_BYTES))
        size = 0;
    if (spool->attached)
        frame_append(&spool->unsent, name, now_ms() - began_at, text, size);
    else
        spool_add(spool, name, now_ms() - began_at, text, size);
    pid_list_deinit(&family);
    free(text);
    return true;
}

bool platform_sample(void)
{
    return spool_sample("sample");
}

static bool is_ordered(const struct frame *order, pid_t pid)
{
    const char *named = field_text(order, "pid");
    if (!named)
        return true;
    while (named && atol(named) != pid)
        named = field_next(order, "pid", named);
    return named != NULL;
}

void platform_take_stacks(const struct frame *order, struct buffer *fields)
{
    /* Each dump has its own files, since the host may still be fetching the last one's. */
    static unsigned dumps;
    dumps++;
    bool goes_on = field_number(order, "goes_on", 0);
    struct pid_list family = proc_descendants(getpid());
    struct snapshot snapshots[MAX_DUMPED_PROCESSES];
    char paths[MAX_DUMPED_PROCESSES][PATH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < family.count; i++) {
        pid_t pid = family.pids[i];
        if (!is_ordered(order, pid) || (pid != program.pid && proc_is_zombie(pid)))
            continue;
        if (count == MAX_DUMPED_PROCESSES) {
            field_add(fields, "problem", "only the first %d processes were dumped", MAX_DUMPED_PROCESSES);
            break;
        }
        snprintf(paths[count], PATH_MAX, "%s/stacks.%ld.%u", directory, (long)pid, dumps);
        snapshots[count] = (struct snapshot){.pid = pid, .path = paths[count], .goes_on = goes_on};
        count++;
    }
    add_snapshots(snapshots, count, fields);
    pid_list_deinit(&family);
}

void platform_report_core(bool expected, struct buffer *fields)
{
    bool killed =
        program.ended && WIFSIGNALED(program.wait_status) && WTERMSIG(program.wait_status) == SIGKILL;
    if (killed && !sent_kill && !program.crash_signal && room_count_kills() > earlier_memory_kills)
        field_add(fields, "out_of_memory", "1");
    crashes_report_core(&program, expected, fields);
}

void platform_report_messages(struct buffer *fields)
{
    world_leave(fields);
}

void platform_free_memory(const char *run_directory)
{
    room_remove_cores(run_directory);
}
