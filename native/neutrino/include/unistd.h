#include_next <unistd.h>

#ifndef NEUTRINO_UNISTD_H
#define NEUTRINO_UNISTD_H

#include <sys/types.h>

__BEGIN_NEUTRINO
unsigned delay(unsigned milliseconds);
/* On QNX this is the id that pthread's calls take. */
pid_t neutrino_gettid(void);
#ifndef _GNU_SOURCE
extern char **environ;
#endif
/* Linux cannot seek in a device that two threads may use at once, so these become messages. */
NEUTRINO_REPLACES(lseek);
ssize_t neutrino_pread(int fd, void *data, size_t size, off_t offset);
ssize_t neutrino_pwrite(int fd, const void *data, size_t size, off_t offset);
#ifndef NEUTRINO_LIBRARY
#define gettid neutrino_gettid
#define pread neutrino_pread
#define pwrite neutrino_pwrite
#endif
NEUTRINO_REFUSED(int, readcond, "QNX's character drivers");
__END_NEUTRINO

#include <process.h>

#endif
