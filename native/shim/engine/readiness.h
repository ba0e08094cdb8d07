/* Tells whether the device is ready for a client. One thread polls the driver for every client that waits. */
#ifndef SHIM_READINESS_H
#define SHIM_READINESS_H

#include "request.h"

/* The events of poll that stand for a direction. */
short events_of(enum direction);
/* The events that are ready now, as rules and the replayed trace have it. */
short readiness_now(const struct handle *, short events);
/* Calls backend_became_ready once, when one of `events` is. */
void readiness_watch(struct handle *, short events);
/* After this, backend_became_ready is not called for the handle. */
void readiness_forget(struct handle *);
/* Looks at every waiting client again, after a change that the driver knows nothing of. */
void readiness_review(void);

#endif
