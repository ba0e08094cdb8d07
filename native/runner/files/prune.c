#include "../base/portable.h"

#include <sys/statvfs.h>
#include <time.h>

#include "../commands.h"
#include "../runs/spool.h"
#include "prune.h"
#include "remove.h"

#define KEPT_RUNS 20
#define KEPT_PROGRAMS 20
#define KEPT_LOGS 100
#define ENOUGH_FREE_BYTES (64ULL << 20)
#define UPLOAD_GRACE_S 600
#define UNCOLLECTED_GRACE_S (7 * 24 * 3600)
/* A run's files may be uploaded while eight services each take five minutes to get ready. */
#define STAGING_GRACE_S 3600
#define OWNERLESS_GRACE_S (7 * 24 * 3600)
#define DIGITS "0123456789"

struct entry {
    char *path;
    struct timespec changed;
};

static const char *owner;

static void collect_entry(char *path, void *entries)
{
    struct stat status;
    if (lstat(path, &status) == 0)
        buffer_append(entries, &(struct entry){path, status.st_mtim}, sizeof(struct entry));
    else
        free(path);
}

static int newest_first(const void *left, const void *right)
{
    const struct timespec *a = &((const struct entry *)left)->changed;
    const struct timespec *b = &((const struct entry *)right)->changed;
    if (a->tv_sec != b->tv_sec)
        return a->tv_sec > b->tv_sec ? -1 : 1;
    return (a->tv_nsec < b->tv_nsec) - (a->tv_nsec > b->tv_nsec);
}

/* A board's clock may have stepped either way. */
static bool is_younger(const struct entry *entry, long long seconds)
{
    return llabs((long long)time(NULL) - (long long)entry->changed.tv_sec) < seconds;
}

static bool has_owner(const struct entry *run, const char *name)
{
    char found[64] = {0}, *path = format_text("%s/" OWNER_FILE, run->path);
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    bool is_known = fd == -1 ? errno == ENOENT : read_some(fd, found, sizeof found - 1) >= 0;
    close_descriptor(&fd);
    free(path);
    return is_known && strcmp(found, name) == 0;
}

static bool is_own_run(const struct entry *run)
{
    return *owner && has_owner(run, owner);
}

/* A run that never began, a dump of stacks, or a run from before runs had owners. It may be anybody's. */
static bool is_ownerless_run(const struct entry *run)
{
    const char *name = base_name(run->path);
    return (strncmp(name, "r-", 2) == 0 || strncmp(name, "stacks-", 7) == 0) && has_owner(run, "");
}

static bool is_old_ownerless_run(const struct entry *run)
{
    return !is_younger(run, OWNERLESS_GRACE_S) && is_ownerless_run(run);
}

static bool run_is_needed(const struct entry *run)
{
    int fd = spool_open(run->path, O_RDWR);
    if (fd == -1)
        return is_younger(run, STAGING_GRACE_S);
    bool claimed = spool_is_claimed(fd, SPOOL_SUPERVISOR) || spool_is_claimed(fd, SPOOL_FOLLOWER);
    close(fd);
    char *marker = format_text("%s/" UNCOLLECTED_FILE, run->path);
    bool awaited = access(marker, F_OK) == 0 && is_younger(run, UNCOLLECTED_GRACE_S);
    free(marker);
    return claimed || awaited;
}

static bool is_program(const struct entry *program)
{
    const char *name = base_name(program->path);
    return strlen(name) == 16 && strspn(name, DIGITS "abcdef") == 16;
}

/* A runner claims a file of the same name beside its program. */
static bool program_is_needed(const struct entry *program)
{
    int fd = spool_open(program->path, O_RDWR);
    if (fd == -1)
        return is_younger(program, UPLOAD_GRACE_S);
    bool claimed = spool_is_claimed(fd, SPOOL_SUPERVISOR);
    close(fd);
    return claimed;
}

/* A log is NAME.PID.log or NAME.PID.log.1. Any other name gives 0. */
static pid_t writer_of(const struct entry *log)
{
    for (const char *dot = base_name(log->path); (dot = strchr(dot, '.')); dot++) {
        const char *rest = dot + 1 + strspn(dot + 1, DIGITS);
        if (strcmp(rest, ".log") == 0 || strcmp(rest, ".log.1") == 0)
            return (pid_t)atol(dot + 1);
    }
    return 0;
}

static bool is_log(const struct entry *log)
{
    return writer_of(log) > 0;
}

static bool log_is_needed(const struct entry *log)
{
    return kill(writer_of(log), 0) == 0 || errno == EPERM;
}

/* Of the entries that count, keeps the newest and those that are needed. */
static void prune(const char *folder, bool (*counts)(const struct entry *), size_t kept,
                  bool (*is_needed)(const struct entry *))
{
    struct buffer found = {0};
    struct stat status;
    if (lstat(folder, &status) == 0 && S_ISDIR(status.st_mode))
        for_each_entry(folder, collect_entry, &found);
    struct entry *entries = (struct entry *)(void *)found.memory;
    size_t count = buffer_size(&found) / sizeof *entries, counted = 0;
    if (count > kept)
        qsort(entries, count, sizeof *entries, newest_first);
    for (size_t i = 0; i < count; i++) {
        if (count > kept && counts(&entries[i]) && ++counted > kept && !is_needed(&entries[i]))
            remove_tree(folder, entries[i].path);
        free(entries[i].path);
    }
    buffer_deinit(&found);
}

/* Logs are in slog2 or, on the host, in a slog2-KEY for each workspace. */
static void prune_logs(char *path, void *unused)
{
    (void)unused;
    const char *name = base_name(path);
    if (strcmp(name, "slog2") == 0 || strncmp(name, "slog2-", 6) == 0)
        prune(name, is_log, KEPT_LOGS, log_is_needed);
    free(path);
}

/* A board's whole data partition may be smaller than twenty programs with their cores. */
static bool is_short_of_space(void)
{
    struct statvfs disk;
    return statvfs(".", &disk) == 0 && disk.f_bavail < disk.f_blocks / 2 &&
           (unsigned long long)disk.f_bavail * disk.f_frsize < ENOUGH_FREE_BYTES;
}

void prune_scratch(const char *scratch, const char *workspace)
{
    if (chdir(scratch) == -1)
        return;
    owner = workspace;
    bool is_short = is_short_of_space();
    prune("runs", is_own_run, is_short ? 1 : KEPT_RUNS, run_is_needed);
    prune("runs", is_short ? is_ownerless_run : is_old_ownerless_run, 0, run_is_needed);
    prune("apps", is_program, is_short ? 1 : KEPT_PROGRAMS, program_is_needed);
    for_each_entry(".", prune_logs, NULL);
}

int prune_command(char **words)
{
    prune_scratch(words[0], words[1]);
    return !frame_write(STDOUT_FILENO, "pruned", 0, NULL, 0);
}
