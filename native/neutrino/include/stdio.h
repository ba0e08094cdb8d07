#include_next <stdio.h>

#ifndef NEUTRINO_STDIO_H
#define NEUTRINO_STDIO_H

#include <sys/platform.h>

#ifndef _GNU_SOURCE
int asprintf(char **text, const char *format, ...) __attribute__((__format__(__printf__, 2, 3)));
int vasprintf(char **text, const char *format, __builtin_va_list arguments);
#endif

#endif
