#include_next <semaphore.h>

#ifndef NEUTRINO_SEMAPHORE_H
#define NEUTRINO_SEMAPHORE_H

#include <fcntl.h>
#include <time.h>

__BEGIN_NEUTRINO
NEUTRINO_REPLACES(sem_open);
NEUTRINO_REPLACES(sem_unlink);
int sem_timedwait_monotonic(sem_t *semaphore, const struct timespec *deadline);
__END_NEUTRINO

#endif
