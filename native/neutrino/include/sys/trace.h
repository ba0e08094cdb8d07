#ifndef NEUTRINO_SYS_TRACE_H
#define NEUTRINO_SYS_TRACE_H

#include <sys/neutrino.h>

__BEGIN_NEUTRINO
NEUTRINO_REFUSED(int, trace_logf, "QNX's kernel trace");
NEUTRINO_REFUSED(int, trace_logi, "QNX's kernel trace");
NEUTRINO_REFUSED(int, trace_logb, "QNX's kernel trace");
__END_NEUTRINO

#endif
