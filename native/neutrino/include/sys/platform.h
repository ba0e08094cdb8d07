/* QNX's names for integers, which its standard headers bring in unasked. */
#ifndef NEUTRINO_SYS_PLATFORM_H
#define NEUTRINO_SYS_PLATFORM_H

#include <neutrino/common.h>
#include <stdint.h>

typedef int8_t _Int8t;
typedef int16_t _Int16t;
typedef int32_t _Int32t;
typedef int64_t _Int64t;
typedef uint8_t _Uint8t;
typedef uint16_t _Uint16t;
typedef uint32_t _Uint32t;
typedef uint64_t _Uint64t;
typedef unsigned long _Uintptrt;
typedef unsigned long _Sizet;
typedef long _Ssizet;
typedef long rcvid_t;
typedef struct iovec iov_t;
#define __RCVID_T_SIZE 8
#define __PAGESIZE 4096

/* Releases before 7 had these too. */
#define _int8 int8_t
#define _int16 int16_t
#define _int32 int32_t
#define _int64 int64_t
#define _uint8 uint8_t
#define _uint16 uint16_t
#define _uint32 uint32_t
#define _uint64 uint64_t
#define paddr_t uint64_t
#define paddr64_t uint64_t

#define SETIOV(iov, base, length) ((iov)->iov_base = (void *)(base), (iov)->iov_len = (length))
#define SETIOV_CONST SETIOV
#define GETIOVBASE(iov) ((iov)->iov_base)
#define GETIOVLEN(iov) ((iov)->iov_len)

#endif
