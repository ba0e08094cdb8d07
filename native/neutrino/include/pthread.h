#include_next <pthread.h>

#ifndef NEUTRINO_PTHREAD_H
#define NEUTRINO_PTHREAD_H

#include <errno.h>
#include <signal.h>
#include <sys/types.h>

#define _NTO_THREAD_NAME_MAX 100
#define PTHREAD_RECURSIVE_ENABLE PTHREAD_MUTEX_RECURSIVE
#define PTHREAD_RECURSIVE_DISABLE PTHREAD_MUTEX_DEFAULT
#define pthread_mutexattr_setrecursive pthread_mutexattr_settype
#ifdef __GLIBC__
#define PTHREAD_RMUTEX_INITIALIZER {{__PTHREAD_MUTEX_INITIALIZER(PTHREAD_MUTEX_RECURSIVE_NP)}}
#else
#define PTHREAD_RMUTEX_INITIALIZER {{{PTHREAD_MUTEX_RECURSIVE}}}
#endif

__BEGIN_NEUTRINO
/* QNX takes null pointers, and 0 for the calling thread, where the C library's declarations forbid them. */
int neutrino_pthread_create(pthread_t *id, const pthread_attr_t *attributes, void *(*start)(void *),
                            void *argument);
int neutrino_pthread_create_narrow(int *id, const pthread_attr_t *attributes, void *(*start)(void *),
                                   void *argument);
int neutrino_pthread_getschedparam(pthread_t id, int *policy, struct sched_param *parameters);
int neutrino_pthread_setname_np(pthread_t id, const char *name);
int neutrino_pthread_getname_np(pthread_t id, char *name, size_t size);
#ifndef NEUTRINO_LIBRARY
#ifdef __cplusplus
#define pthread_create neutrino_pthread_create
#else
/* On QNX an id is an int, and C programs keep it in one. */
#define pthread_create(id, ...)                                                                              \
    (__extension__ _Generic((id), int *: neutrino_pthread_create_narrow, default: neutrino_pthread_create))( \
        id, __VA_ARGS__)
#endif
#define pthread_getschedparam neutrino_pthread_getschedparam
#define pthread_setname_np neutrino_pthread_setname_np
#define pthread_getname_np neutrino_pthread_getname_np
#endif
NEUTRINO_REPLACES(pthread_join);
NEUTRINO_REPLACES(pthread_detach);
NEUTRINO_REPLACES(pthread_cancel);
#if defined(_POSIX_C_SOURCE) && _POSIX_C_SOURCE >= 199506L
NEUTRINO_REPLACES(pthread_kill);
#endif
NEUTRINO_REPLACES(pthread_setschedparam);
NEUTRINO_REPLACES(pthread_setschedprio);
NEUTRINO_REPLACES(pthread_attr_setinheritsched);
NEUTRINO_REPLACES(pthread_attr_getinheritsched);
NEUTRINO_REPLACES(pthread_attr_setschedpolicy);
NEUTRINO_REPLACES(pthread_attr_getschedpolicy);
NEUTRINO_REPLACES(pthread_attr_setschedparam);
NEUTRINO_REPLACES(pthread_attr_getschedparam);
NEUTRINO_REPLACES(pthread_attr_setstacksize);
NEUTRINO_REPLACES(pthread_mutexattr_setprotocol);
NEUTRINO_REPLACES(pthread_mutexattr_setprioceiling);
NEUTRINO_REPLACES(pthread_mutexattr_getprioceiling);

int pthread_timedjoin(pthread_t id, void **result, const struct timespec *deadline);
int pthread_timedjoin_monotonic(pthread_t id, void **result, const struct timespec *deadline);
int pthread_mutex_timedlock_monotonic(pthread_mutex_t *mutex, const struct timespec *deadline);
int pthread_sleepon_lock(void);
int pthread_sleepon_unlock(void);
int pthread_sleepon_wait(const volatile void *address);
int pthread_sleepon_timedwait(const volatile void *address, uint64_t nanoseconds);
int pthread_sleepon_signal(const volatile void *address);
int pthread_sleepon_broadcast(const volatile void *address);
NEUTRINO_REFUSED(int, pthread_abort, "QNX's kernel");
__END_NEUTRINO

#endif
