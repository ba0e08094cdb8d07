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

/* Answers `request`, which a rule may have altered, and notes in `asked` how the client departs. `delay_ms`
 * becomes the delay that was injected when it was recorded. With `may_lack`, what the trace lacks is no
 * departure: it is left unanswered, and the result is false. */
bool replay_answer(struct replay *, struct request *request, struct request *asked, bool may_lack,
                   uint32_t *delay_ms);

/* How a wait in poll went. `events` is 0 if the device never became ready. */
struct recorded_wait {
    uint64_t refusals, took_us;
    short events;
};
/* Takes the wait that came at this point of the trace. With none, all is 0. */
struct recorded_wait replay_wait(struct replay *, const struct request *);

/* Says in `text` what the client never asked for. False when it asked for everything. */
bool replay_leftovers(struct replay *, char *text, size_t size);

#endif
