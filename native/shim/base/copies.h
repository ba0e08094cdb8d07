/* Copies a file, so that a program may spoil the copy. */
#ifndef SHIM_COPIES_H
#define SHIM_COPIES_H

#include "shim.h"

#define MAX_COPIED (256 * MIB)

/* `copy` must be new, and gets the file's owner and mode. Exits with advice on failure. */
void copy_file(const char *path, const char *copy);

#endif
