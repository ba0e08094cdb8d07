/* Chooses where a request's answer comes from: a fault that lasts, the replayed trace, or the driver. */
#ifndef SHIM_SOURCES_H
#define SHIM_SOURCES_H

#include "../traces/recorder.h"
#include "../traces/replay.h"

/* What becomes of a request that the replayed trace does not have. */
enum past_trace { PAST_TRACE_FAILS, PAST_TRACE_GOES_TO_DRIVER, PAST_TRACE_IS_HELD };

/* `replay` may be NULL. */
void sources_start(struct replay *replay, enum past_trace);
/* The replayed trace, or NULL. */
struct replay *sources_replay(void);

/* Asks for `altered`, which is `request` as a rule has changed it, and gives the answer to `request`. */
void sources_ask(struct request *request, struct request *altered, struct handling *);
/* Waits, and adds the time to what a replay will wait. False, with EINTR, if the client was interrupted. */
bool sources_delay(struct request *, uint32_t milliseconds, struct handling *);

/* Tells the workbench, once, that the run has gone as far as it should. */
void sources_tell_of_limit(void);
/* Holds a request until the workbench ends its client. False, with EINTR, once it has. */
bool sources_await_stop(struct request *);

#endif
