/* The run's place in a world of native/neutrino/, if the broker's launcher has given it one. */
#ifndef RUNNER_WORLD_LINUX_H
#define RUNNER_WORLD_LINUX_H

#include "../base/frames.h"

/* Keeps the program from inheriting the descriptor by which the run holds the world. */
void world_hold(void);
/* Whether the thread waits for a resource manager of any world. It cannot stop until that has answered. */
bool world_holds_thread(pid_t pid, pid_t tid, long call);
/* Adds a field `in_flight` for each message whose server ended, or `broker_lost`. Then lets the world go. */
void world_leave(struct buffer *fields);

#endif
