/* Serves the calls of the library. */
#ifndef BROKER_CALLS_H
#define BROKER_CALLS_H

#include "base.h"

/* Takes over a socket that has said "thread". */
void calls_accept(int socket, const struct ucred *peer, pid_t tid);

#endif
