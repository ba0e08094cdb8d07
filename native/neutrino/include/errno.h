#include_next <errno.h>

/* The C++ library of QNX brings this in with nearly every header, and that of Linux brings in errno.h. */
#ifdef __cplusplus
#include <string.h>
#endif

#ifndef EOK
#define EOK 0
#endif
/* Errors that Linux lacks. Their numbers are above its own. */
#define EBADFSYS 302
#define ESRVRFAULT 313
#define ENOREMOTE 316
