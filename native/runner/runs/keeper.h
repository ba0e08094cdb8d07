/* The keeper is the supervisor's parent. It only waits, and ends the run's processes if the supervisor is
 * killed or gives up. The supervisor does the same if the keeper is killed. */
#ifndef RUNNER_KEEPER_H
#define RUNNER_KEEPER_H

#include "request.h"
#include "spool.h"

/* How long a process may take to die of SIGKILL. */
#define SURVIVAL_MS 3000

/* Returns in a new process, the supervisor, with a descriptor that ends when the keeper does.
 * The caller becomes the keeper, and closes `unused` unless that is -1. */
int fork_supervisor(const struct request *request, struct spool *spool, int unused);

#endif
