/* Policies and priorities are recorded, order queues, and are never applied. */
#include_next <sched.h>

#ifndef NEUTRINO_SCHED_H
#define NEUTRINO_SCHED_H

#include <sys/platform.h>

#define SCHED_NOCHANGE (-1)
#define SCHED_SPORADIC NEUTRINO_REFUSED_VALUE(SCHED_SPORADIC needs the scheduler of QNX)
#define sched_curpriority sched_priority

__BEGIN_NEUTRINO
NEUTRINO_REPLACES(sched_setscheduler);
NEUTRINO_REPLACES(sched_getscheduler);
NEUTRINO_REPLACES(sched_setparam);
NEUTRINO_REPLACES(sched_getparam);
NEUTRINO_REPLACES(sched_get_priority_min);
NEUTRINO_REPLACES(sched_get_priority_max);
__END_NEUTRINO

#endif
