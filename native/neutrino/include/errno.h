#include_next <errno.h>

#ifndef EOK
#define EOK 0
#endif
/* Errors that Linux lacks. Their numbers are above its own. */
#define EBADFSYS 302
#define ESRVRFAULT 313
#define ENOREMOTE 316
