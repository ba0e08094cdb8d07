/* The streams of a run that stands in for a local program: all of its output, and input as it comes.
 * None of these frames is in the spool. Each side confirms what it has passed on, which bounds what waits.
 *
 * Events:  output N     bytes of descriptor N, which is 1 or 2
 *          fed N        N more bytes of input are in the program's pipe
 *          shut N       answers that order, if the program may still notice
 * Orders:  input        bytes for the program. None is the end of its input
 *          shown N      N more bytes of output have reached their reader
 *          shut N       nobody reads descriptor N any more */
#ifndef RUNNER_EXACT_H
#define RUNNER_EXACT_H

#include "launch.h"
#include "spool.h"

/* Takes over the input pipe of `program`. Unless the request is `exact`, nothing here has any effect. */
void exact_init(const struct request *request, struct spool *spool, const struct launched *program);
void exact_obey(const struct frame *order);

/* False while too much is unconfirmed. The program then waits, as it would for a slow reader. */
bool exact_has_room(void);
void exact_send(int descriptor, const char *data, size_t size);
/* Makes room for what is left in the pipes once the run's processes have gone. */
void exact_allow_rest(void);

/* The pipe that input is waiting for room in, or -1. */
int exact_waiting_input(void);
/* Writes what that pipe takes now, and never waits. */
void exact_feed(void);
/* Closes the input, and adds the field `input_read`: how much of it the program took. */
void exact_finish(struct buffer *fields);

#endif
