/* What differs between QNX and Linux. A runner supervises one program, so each side keeps its own state. */
#ifndef RUNNER_PLATFORM_H
#define RUNNER_PLATFORM_H

#include "../runs/request.h"
#include "../runs/spool.h"

/* Commands that only this system has. -1 if `argv[0]` is none of them. */
int platform_command(int argc, char **argv);

/* In the keeper, before it starts the supervisor. */
void platform_prepare(const struct request *request);
/* In the keeper, once the supervisor has gone: kills the run's processes. Returns how many were alive. */
size_t platform_kill_orphans(void);
/* Once the keeper has gone too. Kills what is sure to be the run's, and adds the count `killed`, with `left`
 * for each pid that would not die. Where a pid is all there is to go by, it adds `suspect` for each instead.
 */
void platform_seek_remains(const char *directory, pid_t program, struct buffer *fields);

/* A number for the mount that holds `path`, or -1. A link is not followed. */
int64_t platform_mount_of(const char *path);

/* In the supervisor, before it starts the program. */
void platform_init(const struct request *request, struct spool *spool);
/* In the runner, while the child waits. True if a crash will be noticed. */
bool platform_watch(const struct request *request, pid_t pid);
/* In the child, last of all. */
void platform_before_exec(const struct request *request, bool watched);

struct ending {
    int exit_code;
    /* 0 after an ordinary exit. */
    int signal;
};

enum progress { PROGRAM_RUNS, PROGRAM_NEEDS_ATTENTION, PROGRAM_ENDED };

/* Deals with what has happened to the program, and never waits for it. Also once it has ended. */
enum progress platform_attend(struct ending *ending);
/* The longest time between two calls of that. */
int platform_period_ms(void);

/* Signals the program and every process that it started. Returns how many of them were alive.
 * A `signal` of 0 only counts them. */
size_t platform_signal_family(int signal);
/* Takes each `pid` field as a process that the host saw as a child of the `parent` field after it. */
void platform_adopt(const struct frame *order);

/* Spools a `sample` frame. False where the host samples by other means. */
bool platform_sample(void);
/* Adds the fields `pid`, `executable` and `core` for each live process dumped, and `problem` for the rest.
 * The order may name the processes with `pid`. With `goes_on`, threads that a pause would disturb are left
 * asleep, and are named as `unpaused`. */
void platform_take_stacks(const struct frame *order, struct buffer *fields);

/* Waits for the core if there should be one, and adds the fields that describe it. */
void platform_report_core(bool expected, struct buffer *fields);
/* Once the run's processes have ended: adds the fields of world_linux.h, if there are any. */
void platform_report_messages(struct buffer *fields);
/* Once the host has had the cores of a run: removes large ones that take up memory. */
void platform_free_memory(const char *directory);

#endif
