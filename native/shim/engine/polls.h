/* Serves poll and select. Both systems ask several times in one call, so a request is a whole wait: it lasts
 * from the first question until the device is ready, through any timeouts. */
#ifndef SHIM_POLLS_H
#define SHIM_POLLS_H

#include "request.h"

/* Returns those of the request's events that are ready now. It blocks only while a rule acts on a service. */
short polls_ask(struct request *);
/* Records the waits of an open that is closing, or with NULL those of all. */
void polls_end(struct handle *);

#endif
