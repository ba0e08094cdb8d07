/* Forwards poll and select: one thread polls the driver for every client that waits. */
#ifndef SHIM_READINESS_H
#define SHIM_READINESS_H

#include "request.h"

/* The events that are ready now. A replay is always ready. */
short readiness_now(const struct handle *, short events);
/* Calls backend_became_ready once, when one of `events` is. */
void readiness_watch(struct handle *, short events);
/* After this, backend_became_ready is not called for the handle. */
void readiness_forget(struct handle *);

#endif
