#include <neutrino/common.h>

#ifdef __GLIBC__
#include_next <signal.h>
#else
/* musl defines union sigval here. */
#define sival_ptr sival_ptr; long sival_long; unsigned long sival_ulong
#include_next <signal.h>
#undef sival_ptr
#endif

#include <sys/siginfo.h>
