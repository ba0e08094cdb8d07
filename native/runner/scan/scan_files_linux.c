/* The scanner's reading of /proc and of log files. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { MAX_DESCRIPTORS = 8192, FIRST_LINE_BYTES = 80 };

ssize_t scan_read_task(pid_t pid, pid_t tid, const char *name, char *text, size_t size) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/task/%d/%s", (int)pid, (int)tid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    text[length < 0 ? 0 : length] = '\0';
    return length;
}

ssize_t scan_read_at(pid_t tid, const char *name, unsigned long long offset, void *data, size_t size) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)tid, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : pread(fd, data, size, (off_t)offset);
    if (fd >= 0)
        close(fd);
    return length;
}

FILE *scan_open(pid_t tid, const char *name) {
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)tid, name);
    return fopen(path, "re");
}

long long scan_number_after(const char *status, const char *label, long long fallback) {
    const char *found = strstr(status, label);
    return found ? strtoll(found + strlen(label), NULL, 10) : fallback;
}

long scan_status_number(pid_t pid, pid_t tid, const char *label) {
    char status[8192];
    scan_read_task(pid, tid, "status", status, sizeof status);
    return (long)scan_number_after(status, label, -1);
}

void scan_read_link(pid_t pid, const char *name, char *text, size_t size) {
    char path[96];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)pid, name);
    ssize_t length = readlink(path, text, size - 1);
    text[length < 0 ? 0 : length] = '\0';
    /* A resource manager's path is a link to where native/neutrino/ has mounted it. */
    static const char MOUNTS[] = "/dev/.mounts/";
    if (!strncmp(text, MOUNTS, strlen(MOUNTS)))
        memmove(text, text + strlen(MOUNTS) - 1, (size_t)length - strlen(MOUNTS) + 2);
}

bool scan_shares_our_ids(pid_t tid) {
    char ours[64], theirs[64];
    scan_read_link(getpid(), "ns/pid", ours, sizeof ours);
    scan_read_link(tid, "ns/pid", theirs, sizeof theirs);
    return !strcmp(ours, theirs);
}

static int compare_numbers(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

int *scan_list_numbers(const char *directory, size_t *count) {
    int *numbers = NULL;
    size_t room = 0;
    *count = 0;
    DIR *listing = opendir(directory);
    if (!listing)
        return NULL;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (entry->d_name[0] < '0' || entry->d_name[0] > '9')
            continue;
        if (*count == room) {
            room = room * 2 + 64;
            int *larger = realloc(numbers, room * sizeof *numbers);
            if (!larger)
                break;
            numbers = larger;
        }
        numbers[(*count)++] = atoi(entry->d_name);
    }
    closedir(listing);
    if (numbers)
        qsort(numbers, *count, sizeof *numbers, compare_numbers);
    return numbers;
}

void scan_put_field(FILE *out, const char *text) {
    fputc('\t', out);
    for (;;) {
        size_t plain = strcspn(text, "\\\t\n");
        fwrite(text, 1, plain, out);
        text += plain;
        if (!*text)
            return;
        fputs(*text == '\\' ? "\\\\" : *text == '\t' ? "\\t" : "\\n", out);
        text++;
    }
}

void scan_put_time(FILE *out) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(out, "%lld.%06ld\n", (long long)now.tv_sec, now.tv_nsec / 1000);
}

/* Both ends of a pipe have one name. The rights on the link tell them apart. */
static const char *pipe_end(pid_t pid, int fd) {
    char path[64];
    struct stat link;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", (int)pid, fd);
    if (lstat(path, &link))
        return "";
    return !(link.st_mode & S_IWUSR) ? "r" : link.st_mode & S_IRUSR ? "rw" : "w";
}

void scan_put_descriptors(FILE *out, pid_t pid) {
    char name[64], path[512];
    size_t count;
    snprintf(name, sizeof name, "/proc/%d/fd", (int)pid);
    int *descriptors = scan_list_numbers(name, &count);
    if (!descriptors)
        return;
    fprintf(out, "D\t%d", (int)pid);
    for (size_t i = 0; i < count && i < MAX_DESCRIPTORS; i++) {
        snprintf(name, sizeof name, "fd/%d", descriptors[i]);
        scan_read_link(pid, name, path, sizeof path);
        if (!*path)
            continue;
        const char *end = strncmp(path, "pipe:", 5) ? "" : pipe_end(pid, descriptors[i]);
        fprintf(out, "\t%d%s", descriptors[i], end);
        scan_put_field(out, path);
    }
    fputc('\n', out);
    free(descriptors);
}

void scan_put_files(FILE *out, const char *directory) {
    scan_put_time(out);
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        if (fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status.st_mode))
            continue;
        fprintf(out, "%lld\t%lld.%09ld", (long long)status.st_size, (long long)status.st_mtim.tv_sec,
                status.st_mtim.tv_nsec);
        scan_put_field(out, entry->d_name);
        fputc('\n', out);
    }
    closedir(listing);
}

void scan_put_file_part(FILE *out, const char *path, off_t offset, size_t limit) {
    char block[65536];
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0)
        return;
    ssize_t length = pread(fd, block, FIRST_LINE_BYTES, 0);
    block[length < 0 ? 0 : length] = '\0';
    fwrite(block, 1, strcspn(block, "\n"), out);
    fputc('\0', out);
    while (limit && (length = pread(fd, block, limit < sizeof block ? limit : sizeof block, offset)) > 0) {
        fwrite(block, 1, (size_t)length, out);
        offset += length;
        limit -= (size_t)length;
    }
    close(fd);
}
