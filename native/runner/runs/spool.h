/* A run's events and output, in order, as frames in the file `.spool` of its directory.
 * Locks on that file say who is alive: unlike a pid, they end with their process and with a reboot. */
#ifndef RUNNER_SPOOL_H
#define RUNNER_SPOOL_H

#include "../base/frames.h"

#define SPOOL_FILE ".spool"
#define CONTROL_FILE "control"
/* Frames for the follower that are not worth keeping. It removes the file when it has sent them. */
#define LATEST_FILE "latest"
/* Present until the host has read the end of a detached run. */
#define UNCOLLECTED_FILE "uncollected"
/* Holds the name of the workspace that started the run. */
#define OWNER_FILE ".owner"

/* Each role locks one byte. The keeper shares the supervisor's. */
enum spool_role { SPOOL_SUPERVISOR, SPOOL_FOLLOWER };

struct spool {
    int fd;
    off_t size;
    bool attached;
    /* For an attached client, so that neither a slow link nor a full disk holds up the deadline. */
    struct buffer unsent;
};

bool spool_init(struct spool *spool, const char *directory, bool attached);
void spool_deinit(struct spool *spool);
/* False if the frame will reach nobody. */
bool spool_add(struct spool *spool, const char *name, long long number, const void *data, size_t size);
/* Adds `fields` as one frame, and empties them. */
void spool_add_fields(struct spool *spool, const char *name, struct buffer *fields);

/* Whether a host is listening, and has had all that was last sent to it. */
bool spool_has_idle_listener(const struct spool *spool, const char *directory);
/* Sends it `frames` without keeping them, and empties them. */
void spool_tell_listener(struct spool *spool, const char *directory, struct buffer *frames);

int spool_open(const char *directory, int flags);
void spool_claim(int fd, enum spool_role role);
bool spool_is_claimed(int fd, enum spool_role role);

#endif
