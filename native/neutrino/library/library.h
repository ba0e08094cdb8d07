/* What the files of the library share. Its state is in the broker, so a process may hold several copies. */
#ifndef NEUTRINO_LIBRARY_H
#define NEUTRINO_LIBRARY_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../shared/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The workbench reads this in a program's .comment section, and then gives its run a world. */
__asm__(".ident \"qnx-workbench neutrino\"");

#define NANOSECONDS 1000000000u

/* Turns minus an errno value into errno and -1. */
static inline long with_errno(long result)
{
    if (result >= 0)
        return result;
    errno = (int)-result;
    return -1;
}

/* Defines a call that returns a number, and its _r form, which returns minus the error. */
#define CALL_WITH_RESULT(type, name, parameters, result)                                                     \
    type name parameters { return (type)with_errno(result); }                                                \
    type name##_r parameters { return (type)(result); }
/* Defines a call that only succeeds or fails. Its _r form returns the error itself. */
#define CALL(name, parameters, result)                                                                       \
    int name parameters { return (int)with_errno(result); }                                                  \
    int name##_r parameters { return (int)-(result); }

#define ONE_PART(data, size) &(iov_t){(void *)(data), (size)}, 1
#define NO_PARTS NULL, 0

#endif
