/* Names a wait on a futex, from the words around it.
 *
 * Robust and priority-inheritance mutexes are the kernel's ABI. The other layouts are glibc's own, so
 * whatever does not fit one is a plain FUTEX.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "scan_linux.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* musl has no <linux/futex.h>. */
enum { WAIT = 0, LOCK_PI = 6, WAIT_BITSET = 9, LOCK_PI2 = 13, COMMAND_MASK = 0x7f };
enum { PRIVATE = 0x80, ON_REALTIME = 0x100 };
enum { TID_MASK = 0x3fffffff, MAX_TID = 1 << 22, MAX_USERS = 1 << 16, WORDS_BEFORE = 11, WORDS_FROM = 10 };
#define HAS_WAITERS 0x80000000u

struct futex {
    pid_t pid, tid;
    unsigned long long address;
    int command;
    bool private;
    uint32_t expected;
    const uint32_t *word; /* word[0] is the futex, and word[-1] lies before it. */
};

static pid_t process_of(uint32_t tid) {
    long pid = tid && tid <= MAX_TID ? scan_status_number((pid_t)tid, (pid_t)tid, "\nTgid:") : -1;
    return pid < 0 ? 0 : (pid_t)pid;
}

/* The object begins `words_back` words before the futex. Naming it lets two waits on it be matched. */
static bool set_object(const struct futex *futex, const char *state, int words_back, const char *remark,
                       struct scan_wait *wait) {
    wait->state = state;
    snprintf(wait->blocked_on, sizeof wait->blocked_on, "(0x%llx)%s%s",
             futex->address - 4 * (unsigned)words_back, *remark ? " " : "", remark);
    return true;
}

static bool set_lock(const struct futex *futex, const char *state, int words_back, uint32_t owner,
                     struct scan_wait *wait) {
    char remark[32] = "";
    if (owner && scan_shares_our_ids(futex->tid)) {
        /* An owner that has ended, or that a fork left behind, is a missing thread of this process. */
        pid_t owner_pid = futex->private ? 0 : process_of(owner);
        wait->owner_pid = owner_pid ? owner_pid : futex->pid;
        wait->owner_tid = (pid_t)owner;
        snprintf(remark, sizeof remark, "%d-%02d", (int)wait->owner_pid, (int)owner);
    }
    return set_object(futex, state, words_back, remark, wait);
}

/* The futex holds its owner's id. */
static bool name_kernel_mutex(const struct futex *futex, struct scan_wait *wait) {
    bool inherits = futex->command == LOCK_PI || futex->command == LOCK_PI2;
    bool contended = futex->expected & HAS_WAITERS && futex->word[0] == futex->expected;
    pid_t owner_pid = contended ? process_of(futex->expected & TID_MASK) : 0;
    bool robust = futex->private ? owner_pid == futex->pid : owner_pid != 0;
    return (inherits || robust) && set_lock(futex, "MUTEX", 0, futex->word[0] & TID_MASK, wait);
}

/* state, writers, phase futex, writers' futex, two unused, writer's id */
static bool name_rwlock(const struct futex *futex, struct scan_wait *wait) {
    enum { WRITE_PHASE = 1, WRITE_LOCKED = 2, READER_SHIFT = 3, IN_USE = 2 };
    int back = futex->address % 8 ? 3 : 2;
    const uint32_t *lock = futex->word - back;
    uint32_t readers = lock[0] >> READER_SHIFT, writer = lock[6];
    if (futex->command != WAIT_BITSET || (futex->expected | 1) != (IN_USE | 1) || !(lock[0] & WRITE_LOCKED) ||
        readers >= MAX_USERS || (lock[3] | IN_USE) != (IN_USE | 1) || lock[4] || lock[5] || writer > MAX_TID)
        return false;
    const char *state = back == 2 && futex->expected & 1 ? "RWLOCK_READ" : "RWLOCK_WRITE";
    if (lock[0] & WRITE_PHASE)
        return set_lock(futex, state, back, writer, wait);
    char remark[32];
    snprintf(remark, sizeof remark, "%u reading", (unsigned)readers);
    return set_object(futex, state, back, remark, wait);
}

/* lock, count, owner, users, kind, spins, and a list that only robust mutexes are on */
static bool name_mutex(const struct futex *futex, struct scan_wait *wait) {
    const uint32_t *mutex = futex->word;
    uint32_t owner = mutex[2], users = mutex[3];
    bool fits = futex->expected == 2 && mutex[1] < MAX_USERS && owner <= MAX_TID && users < MAX_USERS &&
                mutex[4] < 0x400 && !(mutex[6] | mutex[7] | mutex[8] | mutex[9]);
    return fits && (owner ? users != 0 : futex->command == WAIT_BITSET) &&
           set_lock(futex, "MUTEX", 0, owner, wait);
}

/* The thread whose descriptor holds the futex, or 0. A descriptor has its thread's id shortly before the head
 * of its list of robust mutexes, whose address the kernel knows. In glibc 2.43 the id is 856 bytes back. */
static uint32_t thread_around(const struct futex *futex) {
    enum { ID_TO_HEAD = 16 };
    uint32_t words[256];
    unsigned long long first = futex->address - sizeof words;
    if (scan_read_at(futex->tid, "mem", first, words, sizeof words) != sizeof words)
        return 0;
    for (size_t i = 0; i < sizeof words / sizeof *words; i++) {
        uintptr_t head;
        size_t size;
        if (words[i] && words[i] <= MAX_TID && !syscall(SYS_get_robust_list, words[i], &head, &size) &&
            head == first + 4 * i + ID_TO_HEAD && process_of(words[i]) == futex->pid)
            return words[i];
    }
    return 0;
}

/* The futex holds the other thread's id, or from glibc 2.43 on its state. */
static bool name_join(const struct futex *futex, struct scan_wait *wait) {
    enum { EXITING = 1, JOINABLE = 2 };
    if (futex->private || futex->word[0] != futex->expected || !scan_shares_our_ids(futex->tid))
        return false;
    bool holds_state = futex->expected == EXITING || futex->expected == JOINABLE;
    uint32_t joined = holds_state && futex->command == WAIT_BITSET ? thread_around(futex) : 0;
    if (!joined && process_of(futex->expected) == futex->pid)
        joined = futex->expected;
    if (!joined)
        return false;
    wait->state = "JOIN";
    wait->owner_pid = futex->pid;
    wait->owner_tid = (pid_t)joined;
    snprintf(wait->blocked_on, sizeof wait->blocked_on, "%u", (unsigned)joined);
    return true;
}

/* value, waiters, whether it is shared */
static bool fits_semaphore(const struct futex *futex) {
    return futex->command == WAIT_BITSET && !futex->expected && futex->word[1] &&
           futex->word[1] < MAX_USERS && futex->word[2] == (futex->private ? 0 : PRIVATE);
}

/* Twice the waits begun and where the older group starts, each of two words; until glibc 2.40, twice the
 * sleepers of each group; the groups' sizes and a lock; eight times the waiters, with flags; two futexes.
 */
static bool fits_condvar(const struct futex *futex, const uint32_t *condvar, int waiters_at) {
    uint32_t waiters = condvar[waiters_at] >> 3, begun = condvar[0] >> 1;
    bool shared = condvar[waiters_at] & 1;
    return waiters && waiters < MAX_USERS && shared != futex->private && !condvar[1] && !condvar[3] &&
           begun >= waiters && condvar[0] > condvar[2];
}

static bool name_condvar(const struct futex *futex, struct scan_wait *wait) {
    enum { OLD_WAITERS_AT = 9, NEW_WAITERS_AT = 7, BEING_DESTROYED = 4 };
    int group = futex->address % 8 != 0;
    for (int waiters_at = OLD_WAITERS_AT; waiters_at >= NEW_WAITERS_AT; waiters_at -= 2) {
        bool destroys = futex->command == WAIT && group && futex->expected & BEING_DESTROYED;
        int back = destroys ? waiters_at : waiters_at + 1 + group;
        const uint32_t *condvar = futex->word - back;
        bool sleeps = futex->command == WAIT_BITSET &&
                      (waiters_at == NEW_WAITERS_AT ? !fits_semaphore(futex)
                                                    : !futex->expected && condvar[4 + group] >= 2);
        if ((destroys || sleeps) && fits_condvar(futex, condvar, waiters_at))
            return set_object(futex, "CONDVAR", back, destroys ? "destroying" : "", wait);
    }
    return false;
}

static bool name_semaphore(const struct futex *futex, struct scan_wait *wait) {
    return fits_semaphore(futex) && set_object(futex, "SEM", 0, "", wait);
}

/* threads that have entered, those that were let through, threads in a round, whether it is shared */
static bool name_barrier(const struct futex *futex, struct scan_wait *wait) {
    uint32_t arrived = futex->word[-1] - futex->expected, needed = futex->word[1];
    if (futex->command != WAIT || !arrived || arrived >= needed || needed >= MAX_USERS ||
        futex->expected % needed || futex->word[2] != (futex->private ? 0 : PRIVATE) ||
        futex->word[3] != futex->expected)
        return false;
    char remark[32];
    snprintf(remark, sizeof remark, "%u of %u", (unsigned)arrived, (unsigned)needed);
    return set_object(futex, "BARRIER", 1, remark, wait);
}

/* The stricter a layout, the earlier it is tried. */
static bool (*const LAYOUTS[])(const struct futex *, struct scan_wait *) = {
    name_kernel_mutex, name_rwlock, name_join, name_mutex, name_condvar, name_semaphore, name_barrier,
};

/* Spares reading the maps, which are long in a process with many threads. */
static bool is_anonymous_page(pid_t tid, unsigned long long address) {
    enum { OF_A_FILE = 61, SWAPPED = 62 };
    uint64_t entry = 0;
    unsigned long long page = address / (unsigned long)sysconf(_SC_PAGESIZE);
    scan_read_at(tid, "pagemap", page * sizeof entry, &entry, sizeof entry);
    return entry >> SWAPPED && !(entry >> OF_A_FILE & 1);
}

/* Who can reach the futex. A mapping with a name, even a deleted one, may be anybody's. */
static const char *find_reach(const struct futex *futex) {
    if (futex->private || is_anonymous_page(futex->tid, futex->address))
        return "memory";
    const char *reach = "";
    char *line = NULL, rights[5];
    size_t room = 0;
    FILE *maps = scan_open(futex->tid, "maps");
    for (unsigned long long start, end; maps && getline(&line, &room, maps) > 0;)
        if (sscanf(line, "%llx-%llx %4s", &start, &end, rights) != 3 || futex->address < start ||
            futex->address >= end)
            continue;
        else if (rights[3] == 'p')
            reach = "memory";
        else if (strstr(line, " /dev/zero (deleted)"))
            reach = "inherited_memory";
    if (maps)
        fclose(maps);
    free(line);
    return reach;
}

void scan_describe_futex(pid_t pid, pid_t tid, const unsigned long long *argument, struct scan_wait *wait) {
    uint32_t words[WORDS_BEFORE + WORDS_FROM] = {0};
    const struct futex futex = {
        .pid = pid,
        .tid = tid,
        .address = argument[0],
        .command = (int)(argument[1] & COMMAND_MASK),
        .private = argument[1] & PRIVATE,
        .expected = (uint32_t)argument[2],
        .word = words + WORDS_BEFORE,
    };
    bool on_realtime = argument[1] & ON_REALTIME || futex.command == LOCK_PI;
    clockid_t clock = on_realtime ? CLOCK_REALTIME : CLOCK_MONOTONIC;
    scan_read_limit(tid, argument[3], futex.command == WAIT ? SCAN_DURATION : clock, wait);
    set_object(&futex, "FUTEX", 0, "", wait);
    snprintf(wait->awaits, sizeof wait->awaits, "%s", find_reach(&futex));
    if (scan_read_at(tid, "mem", futex.address, words + WORDS_BEFORE, 4 * WORDS_FROM) <= 0)
        return;
    /* Apart, since the object may be the first thing in its mapping. Then it starts with the page. */
    size_t before = 4 * WORDS_BEFORE, in_page = futex.address % (unsigned long)sysconf(_SC_PAGESIZE);
    if (scan_read_at(tid, "mem", futex.address - before, words, before) < 0 && in_page < before)
        scan_read_at(tid, "mem", futex.address - in_page, words + WORDS_BEFORE - in_page / 4, in_page);
    for (size_t i = 0; i < sizeof LAYOUTS / sizeof *LAYOUTS && !LAYOUTS[i](&futex, wait); i++)
        continue;
}
