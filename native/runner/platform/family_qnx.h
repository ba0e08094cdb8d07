/* Which processes belong to the run, on a system that hands orphans to procnto.
 * They are those in the program's session, and those that announced themselves
 * (native/preload/announce_qnx.c) or that the host's samples saw, each with its own session. */
#ifndef RUNNER_FAMILY_QNX_H
#define RUNNER_FAMILY_QNX_H

#include "../runs/request.h"

/* In the keeper. Returns the variable that tells the program's processes where to announce themselves. */
char *family_init(const struct request *request);
void family_begin(pid_t program);
/* From here on the supervisor signals nobody. `survivors` outlived SIGKILL. */
void family_end(size_t survivors);
/* Reads new announcements, and forgets processes that have ended before their pids can be used again. */
void family_update(void);
void family_adopt(const struct frame *order);
/* Whether `pid` is one of them, other than the program, or was lately.
 * `session` is its session, or 0. */
bool family_had(pid_t pid, pid_t session);
/* Whether the program has been seen to live on as a daemon, after its exit was reported. */
bool family_is_daemon(void);
/* Signals the descendants, and a program that has become a daemon. Returns how many were alive. */
size_t family_signal(int signal);
/* For the keeper: kills them and the program. Returns how many were alive. */
size_t family_kill_orphans(void);
/* Adds `suspect` for each process with a pid or a session that the run once had. It may be a stranger. */
void family_list_suspects(const char *directory, pid_t program, struct buffer *fields);

#endif
