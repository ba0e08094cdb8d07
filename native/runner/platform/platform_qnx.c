/* QNX: dumper writes the cores, and the host samples with pidin. This file needs POSIX alone. */
#include "platform.h"

#include "../cores/cores_qnx.h"
#include "../cores/dumper_qnx.h"
#include "../debugging/loans_qnx.h"
#include "../runs/fatal.h"
#include "family_qnx.h"
#include "priority_qnx.h"

/* How often dumper's notices are read. The next crash of the same name overwrites a core. */
#define NOTICE_PERIOD_MS 250
#define MAX_NOTICES_AT_ONCE 64
/* dumper holds a process until its core is written, so a core that is not there by now is unlikely. */
#define SEARCH_MS 2000

#ifdef WITHOUT_DUMPER
#define dumper_register() "the runner was built without dumper's interface, which did not compile"
#define dumper_unregister()
#define dumper_next(wait_ms) ((void)(wait_ms), 0)
#define dumper_path(pid, path) false
#endif

static const struct request *request;
static struct spool *spool;
static pid_t program;
static bool ended, exited, program_dumped;
static char *family_setting;
static size_t last_alive;
static time_t began;
static const char *unregistered_because;

int platform_command(int argc, char **argv)
{
    (void)argc, (void)argv;
    return -1;
}

void platform_prepare(const struct request *run_request)
{
    family_setting = family_init(run_request);
}

size_t platform_kill_orphans(void)
{
    return family_kill_orphans();
}

void platform_seek_remains(const char *directory, pid_t pid, struct buffer *fields)
{
    family_list_suspects(directory, pid, fields);
}

/* Files count too: what is mounted on a directory is merged with the entries that it had. */
int64_t platform_mount_of(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 ? (int64_t)status.st_dev : -1;
}

void platform_init(const struct request *run_request, struct spool *run_spool)
{
    spool = run_spool;
    request = run_request;
    /* File times may lag the clock by a tick. */
    began = time(NULL) - 1;
    unregistered_because = dumper_register();
    loans_init(spool, request->debugged);
}

bool platform_watch(const struct request *run_request, pid_t pid)
{
    family_begin(program = pid);
    loans_watch(pid);
    priority_guard_begin(run_request->deadline_ms);
    return !unregistered_because;
}

void platform_before_exec(const struct request *run_request, bool watched)
{
    (void)run_request, (void)watched;
    putenv(family_setting);
    loans_before_exec();
}

/* `path` is its core, or NULL. */
static void report_child(pid_t pid, const char *path, bool told)
{
    char *kept = format_text("%s/core.%ld", request->directory, (long)pid);
    struct fatal_event fatal = {
        .pid = pid,
        .is_child = true,
        .executable = "",
        .core_error = path ? fatal_refuse_child_core() : "dumper's core was not found, or was overwritten",
    };
    if (!fatal.core_error)
        fatal.core_path = core_take(path, kept, told) ? kept : path;
    fatal_report(spool, &fatal);
    free(kept);
}

static void notice_dump(pid_t pid)
{
    char path[PATH_MAX];
    family_update();
    bool told = dumper_path(pid, path) && core_may_be_of(path, pid);
    bool found = told || core_search(request, pid, began, path);
    /* `dumper -p` gives notice too, when the host takes the stacks of a process that goes on. */
    bool goes_on = found ? strstr(path, base_name(request->scratch)) != NULL : kill(pid, 0) == 0;
    pid_t session = found ? core_owner(path).session : 0;
    if (!goes_on && (pid == program || family_had(pid, session ? session : getsid(pid))))
        report_child(pid, found ? path : NULL, told);
}

/* Waits only until the program's own notice has come. Once the program has become a daemon, which the runner
 * cannot wait for, its crash is reported as a child's is. */
static void read_notices(int64_t wait_ms)
{
    int64_t until = now_ms() + wait_ms;
    for (int i = 0; !unregistered_because && (i < MAX_NOTICES_AT_ONCE || now_ms() < until); i++) {
        pid_t pid = dumper_next(program_dumped ? 0 : until - now_ms());
        if (pid == 0)
            return;
        if (pid == program && !family_is_daemon())
            program_dumped = true;
        else
            notice_dump(pid);
    }
}

int platform_period_ms(void)
{
    return NOTICE_PERIOD_MS;
}

/* The program stays a zombie until the end, so that its pid cannot be given to another. */
enum progress platform_attend(struct ending *ending)
{
    static int64_t notices_due_at;
    if (now_ms() >= notices_due_at) {
        family_update();
        read_notices(0);
        notices_due_at = now_ms() + NOTICE_PERIOD_MS;
    }
    if (ended)
        return PROGRAM_ENDED;
    siginfo_t info;
    memset(&info, 0, sizeof info);
    if (waitid(P_PID, (id_t)program, &info, WEXITED | WNOHANG | WNOWAIT) == -1 || info.si_pid != program)
        return PROGRAM_RUNS;
    ended = true;
    exited = info.si_code == CLD_EXITED;
    *(exited ? &ending->exit_code : &ending->signal) = info.si_status;
    return PROGRAM_ENDED;
}

size_t platform_signal_family(int signal)
{
    return last_alive = (!ended && kill(program, signal) == 0) + family_signal(signal);
}

void platform_adopt(const struct frame *order)
{
    family_adopt(order);
}

bool platform_sample(void)
{
    return false;
}

void platform_take_stacks(const struct frame *order, struct buffer *fields)
{
    (void)order;
    field_add(fields, "problem", "on QNX, stacks are taken only while a workbench follows the run");
}

static bool search_for_core(char path[PATH_MAX], int64_t wait_ms)
{
    for (int64_t until = now_ms() + wait_ms; !core_search(request, program, began, path); sleep_us(50000))
        if (now_ms() >= until)
            return false;
    return true;
}

static void keep_core(const char *path, bool told, struct buffer *fields)
{
    char *kept = format_text("%s/core", request->directory);
    field_add(fields, "dumper_core_path", "%s", path);
    if (core_take(path, kept, told)) {
        field_add(fields, "core_path", "%s", kept);
    } else {
        field_add(fields, "core_move_error", "%s", strerror(errno));
        field_add(fields, "core_path", "%s", path);
        field_add(fields, "core_exposed", "1");
    }
    free(kept);
}

static const char *collect_core(struct buffer *fields)
{
    char path[PATH_MAX];
    int64_t began_at = now_ms();
    read_notices(request->core_wait_ms);
    bool notified = program_dumped;
    bool told = notified && dumper_path(program, path);
    bool overwritten = told && !core_may_be_of(path, program);
    int64_t wait_ms = request->core_wait_ms < SEARCH_MS ? request->core_wait_ms : SEARCH_MS;
    if ((told && !overwritten) || search_for_core(path, unregistered_because ? wait_ms : 0)) {
        field_add(fields, "core_ready_ms", "%lld", (long long)(now_ms() - began_at));
        keep_core(path, told && !overwritten, fields);
        if (!told)
            field_add(fields, "warning",
                      "The core was found by its pid, since dumper did not say where it is.");
    } else if (overwritten) {
        field_add(fields, "warning",
                  "Another crash of the same name overwrote the core. Start dumper with -n.");
    }
    return told ? "notified" : notified ? "notified_no_path" : "timeout";
}

/* Without dumper's notices, the cores of descendants are looked for once, at the end. */
static void find_last_cores(void)
{
    char path[PATH_MAX];
    read_notices(0);
    for (pid_t last = 0, pid; unregistered_because && !fatal_refuse_child_core() &&
                              core_search(request, 0, began, path) && (pid = core_owner(path).pid) != last;)
        report_child(last = pid, path, false);
}

void platform_report_core(bool expected, struct buffer *fields)
{
    family_end(last_alive);
    priority_guard_end();
    const char *state = expected ? collect_core(fields) : "registered";
    find_last_cores();
    /* It was dumped after its exit: a daemon that crashed before it was seen to be one. */
    if (!expected && program_dumped && exited)
        notice_dump(program);
    field_add(fields, "dumper", "%s", unregistered_because ? "unavailable" : state);
    if (unregistered_because)
        field_add(fields, "dumper_error", "%s", unregistered_because);
    dumper_unregister();
    waitpid(program, NULL, WNOHANG);
}

void platform_report_messages(struct buffer *fields)
{
    (void)fields;
}

void platform_free_memory(const char *directory)
{
    (void)directory;
}
