#include_next <string.h>

#ifndef NEUTRINO_STRING_H
#define NEUTRINO_STRING_H

#include <neutrino/common.h>

/* Releases before 8 have these. */
#define stricmp strcasecmp
#define strnicmp strncasecmp

__BEGIN_NEUTRINO
int memicmp(const void *first, const void *second, size_t size);
#if defined(__GLIBC__) && __GLIBC__ == 2 && __GLIBC_MINOR__ < 38
#define NEUTRINO_LACKS_STRLCPY
size_t strlcpy(char *to, const char *from, size_t size);
size_t strlcat(char *to, const char *from, size_t size);
#endif
char *strlwr(char *text);
char *strupr(char *text);
__END_NEUTRINO

#endif
