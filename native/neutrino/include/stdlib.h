#include_next <stdlib.h>

#ifndef NEUTRINO_STDLIB_H
#define NEUTRINO_STDLIB_H

#include <sys/platform.h>

#if !defined(__cplusplus) && !defined(min) && !defined(max)
#define min(a, b) (((a) < (b)) ? (a) : (b))
#define max(a, b) (((a) > (b)) ? (a) : (b))
#endif

__BEGIN_NEUTRINO
const char *getprogname(void);
extern char *__progname;
__END_NEUTRINO

#endif
