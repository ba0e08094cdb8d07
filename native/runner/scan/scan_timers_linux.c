/* Tells whether time may end a wait: reads its time limit, and looks for timers that may interrupt it.
 *
 * /proc lists POSIX timers but not alarms, so any process whose code can set an alarm may have one.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_TABLE_BYTES = 32 << 20 };

/* The part of a file, followed by a NUL, or NULL. The caller frees it. */
static void *read_part(int fd, size_t offset, size_t size) {
    char *part = size <= MAX_TABLE_BYTES ? calloc(1, size + 1) : NULL;
    if (part && pread(fd, part, size, (off_t)offset) == (ssize_t)size)
        return part;
    free(part);
    return NULL;
}

static bool imports_timer(int fd, const ElfW(Shdr) *table, const ElfW(Shdr) *strings, bool timers_listed) {
    ElfW(Sym) *symbols = read_part(fd, table->sh_offset, table->sh_size);
    char *names = read_part(fd, strings->sh_offset, strings->sh_size);
    bool found = !symbols || !names;
    for (size_t i = 0; !found && i < table->sh_size / sizeof *symbols; i++) {
        if (symbols[i].st_name >= strings->sh_size || symbols[i].st_shndx != SHN_UNDEF)
            continue;
        const char *name = names + symbols[i].st_name;
        found = !strcmp(name, "alarm") || !strcmp(name, "ualarm") || !strcmp(name, "setitimer") ||
                (!timers_listed && !strcmp(name, "timer_create"));
    }
    free(symbols);
    free(names);
    return found;
}

/* True as well where the file has no imports to read, as a static program has not. */
static bool file_sets_timers(const char *path, bool timers_listed) {
    ElfW(Ehdr) header;
    ElfW(Shdr) *sections = NULL, *table = NULL;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return true;
    if (read(fd, &header, sizeof header) == sizeof header && !memcmp(header.e_ident, ELFMAG, SELFMAG) &&
        header.e_shentsize == sizeof *sections)
        sections = read_part(fd, header.e_shoff, header.e_shnum * sizeof *sections);
    for (size_t i = 0; sections && i < header.e_shnum; i++) {
        bool imports = sections[i].sh_type == SHT_DYNSYM && sections[i].sh_size > sizeof(ElfW(Sym));
        if (imports && sections[i].sh_link < header.e_shnum)
            table = &sections[i];
    }
    bool found = !table || imports_timer(fd, table, &sections[table->sh_link], timers_listed);
    free(sections);
    close(fd);
    return found;
}

bool scan_may_have_timer(pid_t tid) {
    char first, *line = NULL, rights[5];
    size_t room = 0;
    ssize_t listed = scan_read_at(tid, "timers", 0, &first, 1);
    FILE *maps = listed > 0 ? NULL : scan_open(tid, "maps");
    if (!maps)
        return true;
    bool found = false;
    while (!found && getline(&line, &room, maps) > 0) {
        char *path = strchr(line, '/');
        if (path && sscanf(line, "%*s %4s", rights) == 1 && rights[2] == 'x') {
            path[strcspn(path, "\n")] = '\0';
            found = file_sets_timers(path, listed == 0);
        }
    }
    fclose(maps);
    free(line);
    return found;
}

static double seconds_of(struct timespec time) {
    return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

void scan_read_limit(pid_t tid, unsigned long long address, clockid_t clock, struct scan_wait *wait) {
    struct timespec limit, now = {0};
    wait->timed = address != 0;
    if (address && scan_read_at(tid, "mem", address, &limit, sizeof limit) == sizeof limit &&
        (clock == SCAN_DURATION || !clock_gettime(clock, &now)))
        wait->seconds_left = seconds_of(limit) > seconds_of(now) ? seconds_of(limit) - seconds_of(now) : 0;
}
