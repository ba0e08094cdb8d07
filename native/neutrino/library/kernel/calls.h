/* The way to the broker. */
#ifndef NEUTRINO_CALLS_H
#define NEUTRINO_CALLS_H

#include "../library.h"

enum waiting { BRIEFLY, UNTIL_SIGNALLED, UNTIL_SIGNALLED_OR_CANCELLED };

/* Makes a call, and replaces `packet` by its answer. Returns 0, or minus an errno value. errno stays. */
int neutrino_call(struct packet *packet, const iov_t *send, size_t send_parts, const iov_t *reply,
                  size_t reply_parts, enum waiting waiting);
/* A call that does not wait and gets no data. Returns the answer's value, or minus an errno value. */
long neutrino_ask(struct packet packet, const iov_t *send, size_t send_parts);
bool neutrino_has_world(void);
/* Says on stderr, once for each text, why something that works on QNX has failed here. */
void neutrino_explain(const char *text);

/* The calling thread's own priority, and that of the message which it serves, or 0. */
extern __thread int neutrino_own_priority, neutrino_client_priority;
/* Runs before a call reads the first of those, and may do so in a signal handler. */
extern void (*neutrino_update_priority)(void);

/* The number of the open behind a descriptor, or 0 if it leads to no resource manager. */
int neutrino_open_number(int fd);
/* A program's coid as the broker knows it. */
int neutrino_coid(int coid);
/* A copy of an event, with the same for a pulse's coid. */
struct sigevent neutrino_event(const struct sigevent *event);

#endif
