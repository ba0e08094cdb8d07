/* Lists Linux processes and threads in QNX's words, without stopping any of them.
 *
 * A listing is lines of tab-separated fields. In text, a backslash, tab or newline is \\, \t or \n.
 *
 *   scan  VERSION  EPOCH_SECONDS
 *   S  stat  meminfo          how those files of /proc begin; only in a listing of the whole system
 *   P  pid  ppid  uid  code_bytes  data_bytes  name  path  arguments
 *   T  pid  tid  state  priority  policy  cpu_ns  times_blocked  owner_pid  owner_tid  timed  blocked  name
 *      awaits  seconds_left
 *   W  pid  caught_signals  may_have_timer     only if each thread has an owner or `awaits`
 *   D  pid  (fd  path)...                      a pipe's fd is followed by r, w or rw
 *   p  pid                    the process has gone
 *   t  pid  tid               the thread has gone
 *   end  PROCESSES_OF_OTHER_USERS
 *
 * An `owner_pid` with no `owner_tid` is the server of a QNX message, which `blocked` then describes.
 * `timed` and `seconds_left` are -1 where unknown, and `caught_signals` is a mask in hex. `awaits` is empty
 * if anybody might end the wait. Otherwise it is one of:
 *
 *   memory                    a futex that only the process reaches
 *   inherited_memory          a futex that only processes related by fork reach
 *   child PID                 the end of a child, or with 0 of any child
 *   file_lock PID             a lock that this process took
 *   ends END...               whoever holds pipe:[INODE]r, pipe:[INODE]w or socket:[INODE]
 *
 * Version 1, which the spools of older runs hold, has no W, no letters in D, and ends T after the name.
 *
 * `scan` answers each line of its input, until that ends, with a byte count, a newline and the bytes:
 *
 *   threads [PID...|all]      what changed since the last listing, and the descriptors of those processes
 *   files DIRECTORY           the time, then "size  modified  name" for each file
 *   read OFFSET LIMIT PATH    the start of the file's first line, a NUL, and its bytes from OFFSET
 */
#ifndef SCAN_LINUX_H
#define SCAN_LINUX_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <sys/types.h>
#include <time.h>

int scan_main(int argc, char **argv);

/* One whole listing of these processes, with their descriptors. Returns 0, or -1 if `out` failed. */
int scan_processes(FILE *out, const pid_t *pids, size_t count);

/* The rest is shared by the scanner's own files. */

struct scan_wait {
    const char *state;
    char blocked_on[320], awaits[192];
    pid_t owner_pid, owner_tid;
    int timed;
    double seconds_left; /* At most: of a duration, the kernel does not tell how much has passed. */
};

#define SCAN_STATE(name) ((struct scan_wait){.state = (name), .timed = -1, .seconds_left = -1})
/* In place of a clock, for a time limit that counts from the start of the wait. */
#define SCAN_DURATION ((clockid_t)0x7fffffff)

/* What a sleeping thread waits for. The state is BLOCKED where the kernel will not say. */
void scan_describe_wait(pid_t pid, pid_t tid, struct scan_wait *wait);
void scan_describe_futex(pid_t pid, pid_t tid, const unsigned long long *argument, struct scan_wait *wait);
void scan_describe_transfer(pid_t pid, pid_t tid, int fd, bool writes, struct scan_wait *wait);
void scan_describe_poll(pid_t tid, unsigned long long address, size_t count, struct scan_wait *wait);
/* Replaces `wait` if the thread is in one of QNX's calls. `path` is what it writes to or opens, or is
 * empty. */
void scan_describe_message(pid_t pid, pid_t tid, const char *path, struct scan_wait *wait);
/* Call it before each process, whose pid may have been another's. */
void scan_forget_world(void);
void scan_describe_file_lock(pid_t pid, pid_t tid, int fd, struct scan_wait *wait);
/* The time limit in the thread's timespec at `address`, which is 0 if it has none. */
void scan_read_limit(pid_t tid, unsigned long long address, clockid_t clock, struct scan_wait *wait);
bool scan_may_have_timer(pid_t tid);

/* Files of the whole process, by the id of a living thread: those of a leader that has exited are empty. */
ssize_t scan_read_at(pid_t tid, const char *name, unsigned long long offset, void *data, size_t size);
FILE *scan_open(pid_t tid, const char *name);
/* False in a container, whose thread ids mean nothing here. */
bool scan_shares_our_ids(pid_t tid);
/* A file of /proc/PID/task/TID, terminated. Returns its length, or -1. */
ssize_t scan_read_task(pid_t pid, pid_t tid, const char *name, char *text, size_t size);
/* The number after `label` in a thread's status file, or -1. */
long scan_status_number(pid_t pid, pid_t tid, const char *label);
/* The same, in a status file that has been read. */
long long scan_number_after(const char *status, const char *label, long long fallback);
/* Where /proc/PID/NAME leads; empty if it cannot be read. */
void scan_read_link(pid_t pid, const char *name, char *text, size_t size);
/* The numeric entries of a directory, ascending. The caller frees them. */
int *scan_list_numbers(const char *directory, size_t *count);
void scan_put_field(FILE *out, const char *text);
void scan_put_time(FILE *out);
void scan_put_descriptors(FILE *out, pid_t pid);
void scan_put_files(FILE *out, const char *directory);
void scan_put_file_part(FILE *out, const char *path, off_t offset, size_t limit);

#endif
