/* QNX's headers declare POSIX and the usual extensions unless a program asks for less. */
#if !defined(_DEFAULT_SOURCE) &&                                                                             \
    (defined(_QNX_SOURCE) || (!defined(_POSIX_C_SOURCE) && !defined(_XOPEN_SOURCE)))
#define _DEFAULT_SOURCE 1
#endif
#if !defined(_POSIX_C_SOURCE) && !defined(_XOPEN_SOURCE) && !defined(_GNU_SOURCE)
#define _XOPEN_SOURCE 700
#endif
#ifndef _LARGEFILE64_SOURCE
#define _LARGEFILE64_SOURCE 1
#endif
/* Offsets have 64 bits anyway, and asking for them would rename functions that these headers replace. */
#undef _FILE_OFFSET_BITS
#undef _TIME_BITS
#include_next <features.h>
