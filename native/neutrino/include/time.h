#include_next <time.h>

#ifndef NEUTRINO_TIME_H
#define NEUTRINO_TIME_H

#include <sys/platform.h>

#ifdef CLOCK_REALTIME
#include <sys/types.h>

#define CLOCK_SOFTTIME CLOCK_REALTIME

__BEGIN_NEUTRINO
struct sigevent;
int neutrino_timer_create(clockid_t clock, struct sigevent *event, int *timer);
int neutrino_timer_delete(int timer);
int neutrino_timer_settime(int timer, int flags, const struct itimerspec *time, struct itimerspec *old);
int neutrino_timer_gettime(int timer, struct itimerspec *left);
int neutrino_timer_getoverrun(int timer);
#ifndef NEUTRINO_LIBRARY
#define timer_create neutrino_timer_create
#define timer_delete neutrino_timer_delete
#define timer_settime neutrino_timer_settime
#define timer_gettime neutrino_timer_gettime
#define timer_getoverrun neutrino_timer_getoverrun
#endif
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
