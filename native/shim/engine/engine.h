/* Decides what happens to each request, and does it. Any thread may call any of this. */
#ifndef SHIM_ENGINE_H
#define SHIM_ENGINE_H

#include "../traces/recorder.h"

/* Only with `has_services` can a rule act on one. `stop_after` is 0 for no limit. */
void engine_configure(bool has_services, uint64_t stop_after);
void engine_stop(void);

/* Fills in the answer, and blocks meanwhile. A successful open leaves a handle to release. */
void engine_serve(struct request *);
/* Counts and numbers a request. If a rule acts on it, `handling` gets a copy of that, in `acting`. */
void engine_count(const struct request *, struct handling *, struct rule *acting, uint64_t *noise);
/* Whether `stop_after` requests have succeeded. */
bool engine_has_reached_limit(void);

/* An error leaves the rules as they were. */
bool engine_set_rules(const char *text, size_t length, bool append, struct scenario_error *);
void engine_pause(bool paused);
/* Adds the counters to a JSON object. */
void engine_describe(struct bytes *);

#endif
