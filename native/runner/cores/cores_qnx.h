/* Finds the core that dumper wrote, and takes it out of reach of the next crash of the same name. */
#ifndef RUNNER_CORES_QNX_H
#define RUNNER_CORES_QNX_H

#include <time.h>

#include "../runs/request.h"

/* From a core's notes. Both are 0 if it cannot be read, as when it is compressed. */
struct core_owner {
    pid_t pid, session;
};

struct core_owner core_owner(const char *path);
/* False if the file is known to be the core of another process. */
bool core_may_be_of(const char *path, pid_t pid);
/* Looks in dumper's usual directories for a core of `pid` that is no older than `since`.
 * With a `pid` of 0, for the core of any of the run's descendants. */
bool core_search(const struct request *request, pid_t pid, time_t since, char path[PATH_MAX]);
/* Moves it, or copies it if it may be a stranger's: dumper has not `told` of it, and its pid cannot be read.
 * Returns false with errno set, leaving `from` as it was. */
bool core_take(const char *from, const char *to, bool told);

#endif
