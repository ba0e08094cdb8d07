/* The run's place in a world of native/neutrino/, if the broker's launcher has given it one. */
#ifndef RUNNER_WORLD_LINUX_H
#define RUNNER_WORLD_LINUX_H

#include "../base/frames.h"

/* Keeps the program from inheriting the descriptor by which the run holds the world. */
void world_hold(void);
/* Adds a field `in_flight` for each message whose server ended, or `broker_lost`. Then lets the world go. */
void world_leave(struct buffer *fields);

#endif
