/* Reports what the run's own ending will not show: a descendant's crash, a fault that a handler took, or a
 * daemon's failing status. Each is a `fatal` frame, sent when it happens. */
#ifndef RUNNER_FATAL_H
#define RUNNER_FATAL_H

#include "spool.h"

/* Of descendants. Each core costs time and room, and a server may start a crashing worker again and again. */
#define MAX_CHILD_CORES 4
#define MAX_REPORTED_CHILDREN 16

struct fatal_event {
    pid_t pid;
    bool is_child;
    const char *executable;
    /* Each is 0 if there was none, or it is not known. */
    int signal, exit_code;
    /* One of these is set. */
    const char *core_path, *core_error;
    /* How often a handler took a fault, and whether it was still running at the end. */
    int handled;
    bool in_handler;
};

/* NULL if one more descendant's core may be kept, and else why not. */
const char *fatal_refuse_child_core(void);
void fatal_report(struct spool *spool, const struct fatal_event *fatal);
/* How many descendants were left out. */
long long fatal_count_omitted(void);

#endif
