/* Writes an ELF core of a process whose threads this one has stopped with ptrace, or that sleep in a call. */
#ifndef RUNNER_CORE_LINUX_H
#define RUNNER_CORE_LINUX_H

#include "../platform/procfs_linux.h"

struct mapping {
    uint64_t start, end, offset;
    /* The part that goes in the core. The rest is untouched, or can be read from `path`. */
    uint64_t stored_start, stored_end;
    /* How much of it is in use, which bounds what storing it takes. */
    uint64_t used;
    char permissions[5];
    const char *path;
    bool file_backed;
};

/* Ends the name of a core that leaves out the middle of large allocations. */
#define SMALL_CORE_SUFFIX ".small"

/* Writes `path` if there is room for it, and else a small core. A core that is too large for the host to
 * fetch unasked gets a small one beside it.
 * The first thread is the one that `signal` struck; `signal` is NULL for a live process.
 * Returns the file's path, which the caller frees. On failure: NULL with errno set, and no file. */
char *write_core(const char *path, pid_t pid, const struct pid_list *threads, const siginfo_t *signal);

/* From an array of mappings to an array of the parts of them that a small core holds. */
struct buffer core_small_parts(const struct buffer *list, const struct pid_list *threads, uint64_t edge);

/* The contents of the core's PT_NOTE segment. */
struct buffer core_notes(pid_t pid, const struct pid_list *threads, const siginfo_t *signal,
                         const struct mapping *mappings, size_t mapping_count);

#endif
