#include_next <libgen.h>

#ifndef NEUTRINO_LIBGEN_H
#define NEUTRINO_LIBGEN_H

#include <neutrino/common.h>

__BEGIN_NEUTRINO
int waitfor(const char *path, int limit_ms, int period_ms);
int waitfor_attach(const char *path, int limit_ms);
__END_NEUTRINO

#endif
