/* What each system provides, in the folders linux/ and qnx/. The functions that the engine calls are in files
 * that never call the engine. */
#ifndef SHIM_BACKEND_H
#define SHIM_BACKEND_H

#include "../scenarios/rules.h"

extern const char BACKEND_OS[];

struct attachment {
    const char *path, *name;
    const char *beside;          /* a running shim whose clients should see this one too, or NULL */
    const struct stat *replayed; /* the recorded device, or NULL */
};

/* Runs before any thread exists, and fills `device`. It and `backend_start` exit with advice on failure. */
void backend_prepare(const struct attachment *, struct stat *device);
void backend_start(void);
void backend_stop(void);

/* The driver's side. Each returns -1 and sets errno on failure, and a signal must interrupt it. */
int backend_open(const struct request *);
int backend_stat(struct stat *);
int backend_devctl(struct request *);

/* Why this system cannot honour a rule, or NULL. */
const char *backend_objection(const struct rule *);
/* Whether the client gave up before the engine knew of the request. */
bool backend_was_interrupted(const struct request *);
/* Frees a client whose request the driver still holds as the shim ends. */
void backend_abandon(const struct request *);
void backend_became_ready(struct handle *, short events);

/* For `join`: makes this process see the shim `name`. */
void backend_join(const char *name);
/* For `ctl`: sends a command to the shim `name`, and adds its reply. */
void backend_ask(const char *name, const struct bytes *command, struct bytes *reply);

#endif
