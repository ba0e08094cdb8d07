/* Keeps from the driver what a clean run would not send, once a fault has acted. A program that a fault has
 * misled may write anything, so this looks at all that follows the fault, and not only at the fault. */
#ifndef SHIM_GUARD_H
#define SHIM_GUARD_H

#include "request.h"

/* Takes over a trace of the writes and devctls that may pass. False if a line of it cannot be read. */
bool guard_load(struct bytes *trace);
/* Starts guarding, if a trace was loaded. `clean`, which may be NULL, is a request that no fault has shaped.
 */
void guard_begin(const struct request *clean);
/* As driver_call. Returns false if data was kept from the driver for good, while the client is told that
 * all went well. The start of a known write is held until the rest comes, and then all is sent as one. */
bool guard_call(struct request *);

#endif
