/* Keeps the scratch directory from growing. */
#ifndef RUNNER_PRUNE_H
#define RUNNER_PRUNE_H

/* In a run's directory. It holds the name of the workspace that started the run. */
#define OWNER_FILE ".owner"

/* Removes the workspace's oldest runs, and the oldest programs and logs, but nothing that is in use. */
void prune_scratch(const char *scratch, const char *workspace);

#endif
