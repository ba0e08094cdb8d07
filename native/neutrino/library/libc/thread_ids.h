#ifndef NEUTRINO_THREAD_IDS_H
#define NEUTRINO_THREAD_IDS_H

#include "../library.h"

/* Lets the part of this id that fits in an int stand for all of it. */
void neutrino_remember_id(pthread_t id);
/* Takes an id, such a part of one, what gettid gave, 1 for the main thread, or 0 for the calling thread. */
pthread_t neutrino_whole_id(pthread_t id);

#endif
