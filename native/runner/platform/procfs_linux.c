#include "procfs_linux.h"

#include <dirent.h>

void pid_list_add(struct pid_list *list, pid_t pid)
{
    list->pids = resize(list->pids, (list->count + 1) * sizeof pid);
    list->pids[list->count++] = pid;
}

bool pid_list_has(const struct pid_list *list, pid_t pid)
{
    for (size_t i = 0; i < list->count; i++)
        if (list->pids[i] == pid)
            return true;
    return false;
}

void pid_list_deinit(struct pid_list *list)
{
    free(list->pids);
    *list = (struct pid_list){0};
}

int proc_open(pid_t pid, const char *name)
{
    char path[96];
    snprintf(path, sizeof path, "/proc/%ld/%s", (long)pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static struct buffer read_and_close(int fd)
{
    struct buffer text = {0};
    while (fd != -1 && buffer_fill(&text, fd))
        continue;
    close_descriptor(&fd);
    buffer_append(&text, "", 1);
    text.end--;
    return text;
}

struct buffer read_text(const char *path)
{
    return read_and_close(open(path, O_RDONLY | O_CLOEXEC));
}

unsigned long long read_labelled(const char *path, const char *label, int base)
{
    struct buffer text = read_text(path);
    const char *found = strstr(text.memory, label);
    unsigned long long value = found ? strtoull(found + strlen(label), NULL, base) : 0;
    buffer_deinit(&text);
    return value;
}

struct buffer proc_read(pid_t pid, const char *name)
{
    return read_and_close(proc_open(pid, name));
}

static struct pid_list numeric_entries(DIR *listing)
{
    struct pid_list list = {0};
    if (!listing)
        return list;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (entry->d_name[0] >= '0' && entry->d_name[0] <= '9')
            pid_list_add(&list, (pid_t)atol(entry->d_name));
    closedir(listing);
    return list;
}

bool proc_has_ended(pid_t pid)
{
    bool has_ended = proc_is_zombie(pid);
    struct pid_list threads = has_ended ? proc_list(pid, "task") : (struct pid_list){0};
    for (size_t i = 0; i < threads.count; i++)
        has_ended &= proc_is_zombie(threads.pids[i]);
    pid_list_deinit(&threads);
    return has_ended;
}

struct pid_list proc_everyone(void)
{
    return numeric_entries(opendir("/proc"));
}

struct pid_list proc_list(pid_t pid, const char *name)
{
    int fd = proc_open(pid, name);
    return numeric_entries(fd == -1 ? NULL : fdopendir(fd));
}

unsigned long long proc_status(pid_t tid, const char *label, int base)
{
    char path[48], line_start[32];
    snprintf(path, sizeof path, "/proc/%ld/status", (long)tid);
    snprintf(line_start, sizeof line_start, "\n%s:", label);
    return read_labelled(path, line_start, base);
}

void proc_executable(pid_t tid, char path[PATH_MAX])
{
    char link[48];
    snprintf(link, sizeof link, "/proc/%ld/exe", (long)tid);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size > 0 ? size : 0] = '\0';
}

/* A name may hold anything, so the fields are read from the last bracket. */
static bool read_stat(pid_t tid, char *state, int *parent)
{
    char text[256];
    int fd = proc_open(tid, "stat");
    ssize_t size = fd == -1 ? -1 : read_some(fd, text, sizeof text - 1);
    close_descriptor(&fd);
    text[size > 0 ? size : 0] = '\0';
    const char *fields = strrchr(text, ')');
    return fields && sscanf(fields + 1, " %c %d", state, parent) == 2;
}

bool proc_is_zombie(pid_t tid)
{
    char state;
    int parent;
    return !read_stat(tid, &state, &parent) || state == 'Z' || state == 'X';
}

static void add_listed_children(pid_t parent, struct pid_list *family)
{
    struct pid_list threads = proc_list(parent, "task");
    for (size_t i = 0; i < threads.count; i++) {
        char name[48];
        snprintf(name, sizeof name, "task/%ld/children", (long)threads.pids[i]);
        struct buffer text = proc_read(parent, name);
        char *next = text.memory;
        for (long child; (child = strtol(next, &next, 10)) > 0;)
            pid_list_add(family, (pid_t)child);
        buffer_deinit(&text);
    }
    pid_list_deinit(&threads);
}

struct pid_list proc_descendants(pid_t ancestor)
{
    struct pid_list family = {0}, everyone = {0}, parents = {0};
    /* Without CONFIG_PROC_CHILDREN, every process has to be asked for its parent. */
    bool listed = access("/proc/thread-self/children", R_OK) == 0;
    if (!listed)
        everyone = proc_everyone();
    for (size_t i = 0; i < everyone.count; i++) {
        int parent = 0;
        read_stat(everyone.pids[i], &(char){0}, &parent);
        pid_list_add(&parents, parent);
    }
    for (size_t next = 0; next <= family.count; next++) {
        pid_t parent = next == 0 ? ancestor : family.pids[next - 1];
        if (listed)
            add_listed_children(parent, &family);
        for (size_t i = 0; i < everyone.count; i++)
            if (parents.pids[i] == parent && !pid_list_has(&family, everyone.pids[i]))
                pid_list_add(&family, everyone.pids[i]);
    }
    pid_list_deinit(&everyone);
    pid_list_deinit(&parents);
    return family;
}
