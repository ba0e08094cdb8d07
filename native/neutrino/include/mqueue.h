#include_next <mqueue.h>

#ifndef NEUTRINO_MQUEUE_H
#define NEUTRINO_MQUEUE_H

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>

/* Linux does not count the threads that wait, and gives 0. */
#ifdef __GLIBC__
#define mq_sendwait __pad[0]
#define mq_recvwait __pad[1]
#else
#define mq_sendwait __unused[0]
#define mq_recvwait __unused[1]
#endif

__BEGIN_NEUTRINO
mqd_t neutrino_mq_open(const char *name, int flags, ...);
#ifndef NEUTRINO_LIBRARY
#define mq_open neutrino_mq_open
#endif
NEUTRINO_REPLACES(mq_unlink);
NEUTRINO_REPLACES(mq_notify);
int mq_timedsend_monotonic(mqd_t queue, const char *data, size_t size, unsigned priority,
                           const struct timespec *deadline);
ssize_t mq_timedreceive_monotonic(mqd_t queue, char *data, size_t size, unsigned *priority,
                                  const struct timespec *deadline);
__END_NEUTRINO

#endif
