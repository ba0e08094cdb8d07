/* Keeps the scratch directory from growing. */
#ifndef RUNNER_PRUNE_H
#define RUNNER_PRUNE_H

/* Removes the workspace's oldest runs, and the oldest programs and logs, but nothing that is in use. */
void prune_scratch(const char *scratch, const char *workspace);

#endif
