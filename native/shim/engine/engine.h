/* Decides what happens to each request, and does it. Any thread may call any of this. */
#ifndef SHIM_ENGINE_H
#define SHIM_ENGINE_H

#include "../scenarios/rules.h"
#include "../traces/replay.h"

/* With a `replay`, the driver is never called. */
void engine_start(struct replay *replay);
void engine_stop(void);

/* Fills in the answer, and blocks meanwhile. A successful open leaves a handle to release. */
void engine_serve(struct request *);

/* An error leaves the rules as they were. */
bool engine_set_rules(const char *text, size_t length, bool append, struct scenario_error *);
void engine_pause(bool paused);
/* Adds the counters to a JSON object. */
void engine_describe(struct bytes *);

#endif
