/* Does what a rule says. */
#ifndef SHIM_ACTIONS_H
#define SHIM_ACTIONS_H

#include "../traces/recorder.h"

/* Hangs up, or has the workbench act on a service. Other actions are left to `actions_answer`. */
void actions_change_device(const struct rule *);
/* Answers a request, under `handling->rule` if there is one. `driver_data` keeps what `handling` points to.
 */
void actions_answer(struct request *, struct handling *, uint64_t noise, struct bytes *driver_data);

#endif
