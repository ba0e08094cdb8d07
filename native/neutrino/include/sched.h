/* Policies and priorities are recorded, order queues, and are never applied. */
#include_next <sched.h>

#ifndef NEUTRINO_SCHED_H
#define NEUTRINO_SCHED_H

#include <sys/types.h>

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
/* Releases before 8 had these too. */
int neutrino_getprio(pid_t pid);
int neutrino_setprio(pid_t pid, int priority);
#define getprio neutrino_getprio
#define setprio neutrino_setprio
__END_NEUTRINO

#endif
