/* What each system provides, in the folders linux/ and qnx/. The functions that the engine calls are in files
 * that never call the engine. */
#ifndef SHIM_BACKEND_H
#define SHIM_BACKEND_H

#include "../scenarios/rules.h"

extern const char BACKEND_OS[];

struct attachment {
    const char *path, *name;
    const char *beside;          /* a running shim whose clients should see this one too, or NULL */
    const struct stat *replayed; /* the recorded device if there is no driver, or NULL */
    const char *copy;            /* a copy of the file, which clients get in its place, or NULL */
    bool may_be_missing;         /* a client may create it */
};

/* Runs before any thread exists, and fills `device`. It and `backend_start` exit with advice on failure. */
void backend_prepare(const struct attachment *, struct stat *device);
void backend_start(void);
void backend_stop(void);

/* The driver's side. Each returns -1 and sets errno on failure, and a signal must interrupt it. */
int backend_open(const struct request *);
int backend_stat(struct stat *);
int backend_devctl(struct request *);
/* An fsync, or the close of one descriptor. The open itself ends with its handle. */
int backend_flush(const struct request *);
/* Whether a new open may be asked for its terminal settings, which a driver of another kind would see. */
bool backend_may_be_terminal(void);
/* Stands in front of the path again, after a driver that restarted has made it anew. */
void backend_cover_again(void);

/* Why this system cannot honour a rule, or NULL. */
const char *backend_objection(const struct rule *);
/* Whether the client gave up before the engine knew of the request. */
bool backend_was_interrupted(const struct request *);
/* The time limit of the client's poll or select: NO_TIME_LIMIT, or 0 if there is none to see. */
#define NO_TIME_LIMIT (-1)
int64_t backend_poll_timeout_ms(const struct request *);
/* Hears of a request that a signal has ended, before the client does. */
void backend_note_interruption(const struct request *);
/* Frees a client whose request the driver still holds as the shim ends. */
void backend_abandon(const struct request *);
void backend_became_ready(struct handle *, short events);

/* For `join`: makes this process see the shim `name`. */
void backend_join(const char *name);
/* For `ctl`: sends a command to the shim `name`, and adds its reply. */
void backend_ask(const char *name, const struct bytes *command, struct bytes *reply);

#endif
