/* Stands in for the driver, from a trace. Each open is served what the same open was served then. */
#ifndef SHIM_REPLAY_H
#define SHIM_REPLAY_H

#include "../base/bytes.h"
#include "../engine/request.h"

#define MAX_REPLAYED (512 * MIB)

struct replay;

/* Takes over `trace`. NULL, with the line and the reason, for what cannot be replayed. */
struct replay *replay_load(struct bytes *trace, unsigned *line, const char **problem);
void replay_free(struct replay *);
const struct stat *replay_device(const struct replay *);

/* Answers `request`, which a rule may have altered, and notes in `asked` how the client departs.
 * Returns the delay that was injected when it was recorded. */
uint32_t replay_answer(struct replay *, struct request *request, struct request *asked);
/* Says in `text` what the client never asked for. False when it asked for everything. */
bool replay_leftovers(struct replay *, char *text, size_t size);

#endif
