/* Errors by name, since QNX and Linux number them differently. */
#ifndef SHIM_ERRORS_H
#define SHIM_ERRORS_H

#include "shim.h"

/* 0 for a name that the two systems do not share. */
int error_named(const char *name, size_t length);
/* NULL for such an error. */
const char *error_name(int error);

#endif
