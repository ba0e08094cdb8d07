/* What all of these headers share. They give Linux builds QNX's names; docs/qnx-on-linux.md has the
 * limits. */
#ifndef NEUTRINO_COMMON_H
#define NEUTRINO_COMMON_H

#include <features.h>

#ifdef __cplusplus
#define __BEGIN_NEUTRINO extern "C" {
#define __END_NEUTRINO }
#define NEUTRINO_BOOL bool
#else
#define __BEGIN_NEUTRINO
#define __END_NEUTRINO
/* A program may define `bool` in a way of its own. */
#define NEUTRINO_BOOL _Bool
#endif

#if defined(__cplusplus) || __STDC_VERSION__ > 201710L
#define NEUTRINO_ANY_ARGUMENTS ...
#else
#define NEUTRINO_ANY_ARGUMENTS
#endif

#define NEUTRINO_REASON(name, need) name " needs " need ": run this on a QNX target"
#define NEUTRINO_TEXT(words) #words
#define NEUTRINO_PRAGMA(words) _Pragma(NEUTRINO_TEXT(words))

/* A function that cannot be faithful here. A call of it fails the build. */
#define NEUTRINO_REFUSED(result, name, need)                                                                 \
    result name(NEUTRINO_ANY_ARGUMENTS) __attribute__((__error__(NEUTRINO_REASON(#name, need))))
/* The same for a constant. A pragma takes one string, so its parts come as bare words. */
#define NEUTRINO_REFUSED_VALUE(...)                                                                          \
    NEUTRINO_PRAGMA(GCC error NEUTRINO_TEXT(__VA_ARGS__: run this on a QNX target)) 0

/* Sends a program's calls of a C library's function to ours, which the library itself must not do. */
#ifdef NEUTRINO_LIBRARY
#define NEUTRINO_REPLACES(name) extern __typeof__(name) neutrino_##name
#elif defined(__cplusplus) && defined(__clang__)
#define NEUTRINO_REPLACES(name) extern "C" decltype(name) name __asm__("neutrino_" #name)
#else
#define NEUTRINO_REPLACES(name) extern __typeof__(name) name __asm__("neutrino_" #name)
#endif

#endif
