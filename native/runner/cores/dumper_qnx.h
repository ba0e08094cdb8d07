/* Asks QNX's dumper to say when a core is ready, and where. With -DWITHOUT_DUMPER none of this is used. */
#ifndef RUNNER_DUMPER_QNX_H
#define RUNNER_DUMPER_QNX_H

#include "../base/portable.h"

/* Call before the program starts. Returns NULL, or why it failed. */
const char *dumper_register(void);
void dumper_unregister(void);
/* The next process of anybody's that dumper reports, or 0. */
pid_t dumper_next(int64_t wait_ms);
/* Call before `pid` is reaped. */
bool dumper_path(pid_t pid, char path[PATH_MAX]);

#endif
