#include_next <time.h>

#ifndef NEUTRINO_TIME_H
#define NEUTRINO_TIME_H

#include <sys/platform.h>

#ifdef CLOCK_REALTIME
#define CLOCK_SOFTTIME CLOCK_REALTIME

__BEGIN_NEUTRINO
struct sigevent;
NEUTRINO_REPLACES(timer_create);
NEUTRINO_REPLACES(timer_delete);
NEUTRINO_REPLACES(timer_settime);
NEUTRINO_REPLACES(timer_gettime);
NEUTRINO_REPLACES(timer_getoverrun);
int timer_timeout(clockid_t clock, int states, const struct sigevent *event, const struct timespec *limit,
                  struct timespec *left);
uint64_t timespec2nsec(const struct timespec *time);
void nsec2timespec(struct timespec *time, uint64_t nanoseconds);
uint64_t clock_gettime_mon_ns(void);
uint64_t clock_gettime_rt_ns(void);
int nanospin(const struct timespec *time);
int nanospin_ns(unsigned long nanoseconds);
int nanospin_calibrate(int disables_interrupts);
__END_NEUTRINO

#include <signal.h>
#endif

#endif
