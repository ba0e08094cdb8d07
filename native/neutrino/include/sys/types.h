#include_next <sys/types.h>
#include <sys/platform.h>

/* A timer's id is an int on QNX, and a pointer on Linux. */
#if !defined(NEUTRINO_LIBRARY) && !defined(timer_t)
typedef int neutrino_timer_t;
#define timer_t neutrino_timer_t
#endif
