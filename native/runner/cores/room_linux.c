#include "room_linux.h"

#include <dirent.h>
#include <sys/vfs.h>

#include "../platform/procfs_linux.h"
#include "../runs/spool.h"

#define TMPFS 0x01021994
#define RAMFS 0x858458f6
#define CGROUPS "/sys/fs/cgroup"
/* So that the cores of the 20 runs that are kept hold under a tenth of the memory. */
#define KEPT_SHARE_OF_MEMORY 256

static bool is_memory(const struct statfs *disk)
{
    return disk->f_type == TMPFS || (uint32_t)disk->f_type == RAMFS;
}

/* The least that this process's control groups leave, as in a container or a service with a limit. */
static uint64_t left_in_groups(uint64_t left)
{
    struct buffer listing = read_text("/proc/self/cgroup");
    char *group = strstr(listing.memory, "0::/");
    group = group ? group + strlen("0::") : NULL;
    for (char *end = group ? group + strcspn(group, "\n") : NULL; end; end = strrchr(group, '/')) {
        *end = '\0';
        char *limit_file = format_text(CGROUPS "%s/memory.max", group);
        char *usage_file = format_text(CGROUPS "%s/memory.stat", group);
        uint64_t limit = read_labelled(limit_file, "", 10);
        uint64_t used = read_labelled(usage_file, "anon ", 10) + read_labelled(usage_file, "\nshmem ", 10);
        if (limit > 0 && limit < used + left)
            left = limit > used ? limit - used : 0;
        free(limit_file);
        free(usage_file);
    }
    buffer_deinit(&listing);
    return left;
}

uint64_t room_for_core(int fd)
{
    struct statfs disk;
    if (fstatfs(fd, &disk) == -1)
        return UINT64_MAX;
    /* ramfs has no size. */
    uint64_t room = disk.f_blocks ? (uint64_t)disk.f_bavail * (uint64_t)disk.f_bsize / 2 : UINT64_MAX;
    if (!is_memory(&disk))
        return room;
    uint64_t memory = left_in_groups(read_labelled("/proc/meminfo", "MemAvailable:", 10) * 1024) / 4;
    return memory < room ? memory : room;
}

void room_remove_cores(const char *directory)
{
    struct statfs disk;
    DIR *listing = statfs(directory, &disk) == 0 && is_memory(&disk) ? opendir(directory) : NULL;
    if (!listing)
        return;
    /* Without the spool, this is something that was mounted over the run's directory, or linked in its place.
     */
    bool is_a_run = faccessat(dirfd(listing), SPOOL_FILE, F_OK, 0) == 0;
    uint64_t kept =
        left_in_groups(read_labelled("/proc/meminfo", "MemTotal:", 10) * 1024) / KEPT_SHARE_OF_MEMORY;
    for (struct dirent *entry; is_a_run && (entry = readdir(listing));) {
        struct stat file;
        bool is_core = strncmp(entry->d_name, "core", 4) == 0 || strncmp(entry->d_name, "stacks.", 7) == 0;
        if (is_core && fstatat(dirfd(listing), entry->d_name, &file, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISREG(file.st_mode) && (uint64_t)file.st_blocks * 512 > kept)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    closedir(listing);
}

unsigned long long room_count_kills(void)
{
    return read_labelled("/proc/vmstat", "\noom_kill ", 10);
}
