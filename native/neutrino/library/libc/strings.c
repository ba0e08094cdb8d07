/* Small functions that QNX's libc has. Each is weak, since a project may bring its own. */
#include "../library.h"

#include <ctype.h>

#ifdef NEUTRINO_LACKS_STRLCPY
__attribute__((weak)) size_t strlcpy(char *to, const char *from, size_t size)
{
    size_t length = strlen(from), kept = length < size ? length : size - 1;
    if (size > 0) {
        memcpy(to, from, kept);
        to[kept] = '\0';
    }
    return length;
}

__attribute__((weak)) size_t strlcat(char *to, const char *from, size_t size)
{
    size_t used = strnlen(to, size);
    return used + strlcpy(to + used, from, size - used);
}
#endif

__attribute__((weak)) int memicmp(const void *first, const void *second, size_t size)
{
    int difference = 0;
    for (size_t i = 0; i < size && !difference; i++)
        difference = tolower(((const unsigned char *)first)[i]) - tolower(((const unsigned char *)second)[i]);
    return difference;
}

/* For a program that includes no <stdlib.h>. */
__attribute__((weak)) int(min)(int first, int second)
{
    return min(first, second);
}

__attribute__((weak)) int(max)(int first, int second)
{
    return max(first, second);
}

static char *convert(char *text, int (*change)(int))
{
    for (char *at = text; *at; at++)
        *at = (char)change((unsigned char)*at);
    return text;
}

__attribute__((weak)) char *strlwr(char *text)
{
    return convert(text, tolower);
}

__attribute__((weak)) char *strupr(char *text)
{
    return convert(text, toupper);
}

__attribute__((weak)) const char *getprogname(void)
{
    return program_invocation_short_name;
}
