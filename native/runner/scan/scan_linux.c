/* Walks /proc and remembers it, so that a thread that has not run is neither read nor sent again. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <fcntl.h>
#include <sched.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { VERSION = 2, KERNEL_THREAD = 0x00200000, ARGUMENT_BYTES = 2048 };
/* A thread that is woken but starved has not run either, so each is read this often regardless. */
enum { REREAD_EVERY = 16 };
/* A sanitizer reserves at least this much address space for its shadow memory. */
#define SHADOW_BYTES (1LL << 40)
/* Fields of a stat file, numbered as in proc(5). */
enum { PPID = 4, FLAGS = 9, UTIME = 14, STIME = 15, PRIORITY = 18, VSIZE = 23, CODE_START = 26,
       CODE_END = 27, POLICY = 41, STOP_CODE = 52 };

/* A thread, a process with its threads as members, or the system with its processes. */
struct task {
    pid_t id;
    uint64_t activity, sent;
    bool unsettled; /* It can change without running. */
    enum { OPEN, ENCLOSED, ENDED } wait; /* ENCLOSED: it is known who could end the wait. */
    enum { SHOWN, KERNEL, FOREIGN } standing;
    struct task *members;
    size_t member_count;
};

struct scan {
    FILE *out;
    unsigned round;
    bool own_user_only;
};

struct stat_line {
    char text[1024];
    const char *name;
    char state;
    long long field[STOP_CODE + 1];
};

static bool read_stat(pid_t pid, pid_t tid, struct stat_line *stat) {
    scan_read_task(pid, tid, "stat", stat->text, sizeof stat->text);
    char *opening = strchr(stat->text, '('), *next = strrchr(stat->text, ')');
    if (!opening || !next || strlen(next) < 4)
        return false;
    *next = '\0';
    stat->name = opening + 1;
    stat->state = next[2];
    next += 3;
    for (int i = PPID; i <= STOP_CODE; i++)
        stat->field[i] = strtoll(next, &next, 10);
    return true;
}

static uint64_t add_to_hash(uint64_t hash, const char *text) {
    do
        hash = (hash ^ (unsigned char)*text) * 0x100000001b3u;
    while (*text++);
    return hash;
}

/* Begins a line, unless it would repeat the last. Returns whether it did. */
static bool begin_if_changed(FILE *out, struct task *task, const char *numbers, const char *const *texts) {
    uint64_t hash = add_to_hash(0xcbf29ce484222325u, numbers);
    for (const char *const *text = texts; *text; text++)
        hash = add_to_hash(hash, *text);
    if (hash == task->sent)
        return false;
    task->sent = hash;
    fputs(numbers, out);
    for (; *texts; texts++)
        scan_put_field(out, *texts);
    return true;
}

static void forget_members(struct task *task) {
    for (size_t i = 0; i < task->member_count; i++)
        forget_members(&task->members[i]);
    free(task->members);
    task->members = NULL;
    task->member_count = 0;
}

static void put_gone(FILE *out, const struct task *parent, struct task *member) {
    if (member->sent && parent->id)
        fprintf(out, "t\t%d\t%d\n", (int)parent->id, (int)member->id);
    else if (member->sent)
        fprintf(out, "p\t%d\n", (int)member->id);
    member->sent = 0;
    forget_members(member);
}

/* Makes the members those of `directory`, keeping what is known of each. */
static void list_members(FILE *out, struct task *parent, const char *directory) {
    size_t count, old = 0;
    int *ids = scan_list_numbers(directory, &count);
    struct task *members = calloc(count + 1, sizeof *members);
    if (!members)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        while (old < parent->member_count && parent->members[old].id < ids[i])
            put_gone(out, parent, &parent->members[old++]);
        if (old < parent->member_count && parent->members[old].id == ids[i])
            members[i] = parent->members[old++];
        members[i].id = ids[i];
    }
    while (old < parent->member_count)
        put_gone(out, parent, &parent->members[old++]);
    free(ids);
    free(parent->members);
    parent->members = members;
    parent->member_count = count;
}

static void describe_state(pid_t pid, pid_t tid, char letter, struct scan_wait *wait) {
    *wait = SCAN_STATE("RUNNING");
    if (letter == 'T' || letter == 't')
        wait->state = "STOPPED";
    else if (letter == 'Z' || letter == 'X')
        wait->state = "DEAD";
    else if (letter != 'R')
        scan_describe_wait(pid, tid, wait);
}

static void scan_thread(const struct scan *scan, pid_t pid, struct task *thread, bool process_ran) {
    char text[256];
    unsigned long long cpu_ns = 0, turns = 0;
    bool due = thread->unsettled || !thread->sent || (scan->round + (unsigned)thread->id) % REREAD_EVERY == 0;
    if (!due && !process_ran)
        return;
    if (scan_read_task(pid, thread->id, "schedstat", text, sizeof text) > 0)
        sscanf(text, "%llu %*u %llu", &cpu_ns, &turns);
    if (!due && cpu_ns && cpu_ns + turns == thread->activity)
        return;
    thread->activity = cpu_ns + turns;

    struct stat_line stat;
    struct scan_wait wait;
    if (!read_stat(pid, thread->id, &stat))
        return;
    long long ticks = stat.field[UTIME] + stat.field[STIME];
    if (!cpu_ns)
        cpu_ns = (unsigned long long)(ticks * (1000000000 / sysconf(_SC_CLK_TCK)));
    /* A stop that its tracer has yet to hear of lasts only until the runner gets to it. */
    describe_state(pid, thread->id, stat.state == 't' && stat.field[STOP_CODE] ? 'R' : stat.state, &wait);
    bool running = !strcmp(wait.state, "RUNNING");
    thread->unsettled = running || !strcmp(wait.state, "MUTEX") || !strncmp(wait.state, "RWLOCK", 6) ||
                        !strcmp(wait.state, "BARRIER") || !strncmp(wait.awaits, "file_lock", 9) ||
                        !strcmp(wait.state, "SEND") || (!strcmp(wait.state, "REPLY") && wait.owner_pid);
    bool enclosed = wait.timed != 1 && (*wait.awaits || wait.owner_pid);
    thread->wait = !strcmp(wait.state, "DEAD") ? ENDED : enclosed ? ENCLOSED : OPEN;
    long long policy = stat.field[POLICY], priority = stat.field[PRIORITY];
    snprintf(text, sizeof text, "T\t%d\t%d\t%s\t%lld\t%s\t%llu\t%ld\t%d\t%d\t%d", (int)pid, (int)thread->id,
             wait.state, priority < 0 ? -1 - priority : 0,
             policy == SCHED_FIFO ? "FIFO" : policy == SCHED_RR ? "RR" : "OTHER", cpu_ns,
             running ? scan_status_number(pid, thread->id, "\nvoluntary_ctxt_switches:") : -1,
             (int)wait.owner_pid, (int)wait.owner_tid, wait.timed);
    const char *texts[] = {wait.blocked_on, stat.name, wait.awaits, NULL};
    if (begin_if_changed(scan->out, thread, text, texts))
        fprintf(scan->out, "\t%.3f\n", wait.seconds_left);
}

/* Without the pages of files, which reading a mapped file would make look like a leak. */
static long long data_bytes(const char *status) {
    return 1024 * (scan_number_after(status, "\nVmRSS:", 0) - scan_number_after(status, "\nRssFile:", 0) +
                   scan_number_after(status, "\nVmSwap:", 0));
}

static void describe_process(const struct scan *scan, struct task *process) {
    char numbers[160], path[1024], arguments[ARGUMENT_BYTES], status[8192];
    struct stat_line stat;
    pid_t pid = process->id;
    if (!read_stat(pid, pid, &stat))
        return;
    scan_read_task(pid, pid, "status", status, sizeof status);
    long uid = (long)scan_number_after(status, "\nUid:", -1);
    bool foreign = scan->own_user_only && uid != (long)getuid();
    process->standing = stat.field[FLAGS] & KERNEL_THREAD ? KERNEL : foreign ? FOREIGN : SHOWN;
    if (process->standing != SHOWN) {
        put_gone(scan->out, &(struct task){0}, process);
        return;
    }
    ssize_t length = scan_read_task(pid, pid, "cmdline", arguments, sizeof arguments);
    for (ssize_t i = 0; i + 1 < length; i++)
        if (!arguments[i])
            arguments[i] = ' ';
    scan_read_link(pid, "exe", path, sizeof path);
    snprintf(numbers, sizeof numbers, "P\t%d\t%lld\t%ld\t%lld\t%lld", (int)pid, stat.field[PPID], uid,
             stat.field[CODE_END] - stat.field[CODE_START], data_bytes(status));
    const char *texts[] = {stat.name, path, arguments, stat.field[VSIZE] >= SHADOW_BYTES ? "shadow" : NULL, NULL};
    if (begin_if_changed(scan->out, process, numbers, texts))
        fputc('\n', scan->out);
}

/* What else could wake a process. That is costly to read, and matters only once every thread is enclosed. */
static void describe_interruptions(const struct scan *scan, struct task *process, bool ran) {
    pid_t living = 0;
    bool described = process->wait == ENCLOSED && !ran;
    process->wait = OPEN;
    for (size_t i = 0; i < process->member_count; i++) {
        if (process->members[i].wait == OPEN)
            return;
        if (process->members[i].wait == ENCLOSED)
            living = process->members[i].id;
    }
    char status[8192];
    const char *caught = NULL;
    if (living && !described && scan_read_task(process->id, living, "status", status, sizeof status) > 0)
        caught = strstr(status, "\nSigCgt:");
    if (caught)
        fprintf(scan->out, "W\t%d\t%llx\t%d\n", (int)process->id, strtoull(caught + 8, NULL, 16),
                scan_may_have_timer(living));
    process->wait = caught || described ? ENCLOSED : OPEN;
}

/* Nanoseconds that all of a process's threads have run, or 0. */
static uint64_t process_activity(pid_t pid) {
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &used))
        return 0;
    return (uint64_t)used.tv_sec * 1000000000u + (uint64_t)used.tv_nsec;
}

static void scan_process(const struct scan *scan, struct task *process) {
    bool due = (scan->round + (unsigned)process->id) % REREAD_EVERY == 0;
    if (process->standing != SHOWN && !due)
        return;
    uint64_t activity = process_activity(process->id);
    bool ran = !activity || activity != process->activity;
    process->activity = activity;
    if (ran || due)
        describe_process(scan, process);
    if (!process->sent)
        return;
    if (ran || !process->members) {
        char directory[48];
        snprintf(directory, sizeof directory, "/proc/%d/task", (int)process->id);
        list_members(scan->out, process, directory);
    }
    scan_forget_world();
    for (size_t i = 0; i < process->member_count; i++)
        scan_thread(scan, process->id, &process->members[i], ran);
    describe_interruptions(scan, process, ran);
}

static void put_heading(FILE *out) {
    fprintf(out, "scan\t%d\t", VERSION);
    scan_put_time(out);
}

int scan_processes(FILE *out, const pid_t *pids, size_t count) {
    const struct scan scan = {.out = out};
    put_heading(out);
    for (size_t i = 0; i < count; i++) {
        struct task process = {.id = pids[i]};
        scan_process(&scan, &process);
        scan_put_descriptors(out, pids[i]);
        forget_members(&process);
    }
    fputs("end\t0\n", out);
    return fflush(out) || ferror(out) ? -1 : 0;
}

static void put_start_of(FILE *out, const char *path) {
    char text[200];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    text[length < 0 ? 0 : length] = '\0';
    scan_put_field(out, text);
}

static void put_load(FILE *out) {
    fputc('S', out);
    put_start_of(out, "/proc/stat");
    put_start_of(out, "/proc/meminfo");
    fputc('\n', out);
}

static void scan_system(const struct scan *scan, struct task *system, char *descriptors_of) {
    size_t foreign = 0;
    pid_t self = getpid();
    bool all_descriptors = strstr(descriptors_of, "all");
    put_heading(scan->out);
    put_load(scan->out);
    list_members(scan->out, system, "/proc");
    for (size_t i = 0; i < system->member_count; i++) {
        struct task *process = &system->members[i];
        if (process->id == self)
            continue;
        scan_process(scan, process);
        foreign += process->standing == FOREIGN;
        if (all_descriptors && process->sent)
            scan_put_descriptors(scan->out, process->id);
    }
    for (long pid; (pid = strtol(descriptors_of, &descriptors_of, 10)) > 0;)
        scan_put_descriptors(scan->out, (pid_t)pid);
    fprintf(scan->out, "end\t%zu\n", foreign);
}

static void answer(struct scan *scan, struct task *system, char *request) {
    long long offset;
    size_t limit;
    int used = 0;
    request[strcspn(request, "\n")] = '\0';
    if (!strncmp(request, "threads", 7)) {
        scan->round++;
        scan_system(scan, system, request + 7);
    } else if (!strncmp(request, "files ", 6)) {
        scan_put_files(scan->out, request + 6);
    } else if (sscanf(request, "read %lld %zu %n", &offset, &limit, &used) == 2 && used) {
        scan_put_file_part(scan->out, request + used, (off_t)offset, limit);
    }
}

int scan_main(int argc, char **argv) {
    (void)argc;
    (void)argv;
    struct scan scan = {.own_user_only = geteuid() != 0};
    struct task system = {0};
    char *request = NULL;
    size_t room = 0;
    while (getline(&request, &room, stdin) > 0 && !ferror(stdout)) {
        char *reply = NULL;
        size_t length = 0;
        if (!(scan.out = open_memstream(&reply, &length)))
            break;
        answer(&scan, &system, request);
        fclose(scan.out);
        printf("%zu\n", length);
        fwrite(reply, 1, length, stdout);
        fflush(stdout);
        free(reply);
    }
    free(request);
    forget_members(&system);
    return feof(stdin) ? 0 : 1;
}
