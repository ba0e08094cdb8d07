/* The older logging calls, which write to slog2 as they do on QNX. */
#ifndef NEUTRINO_SYS_SLOG_H
#define NEUTRINO_SYS_SLOG_H

#include <neutrino/common.h>
#include <stdarg.h>

#define _SLOG_SHUTDOWN 0
#define _SLOG_CRITICAL 1
#define _SLOG_ERROR 2
#define _SLOG_WARNING 3
#define _SLOG_NOTICE 4
#define _SLOG_INFO 5
#define _SLOG_DEBUG1 6
#define _SLOG_DEBUG2 7
#define _SLOG_SETCODE(major, minor) ((major) | ((minor) << 20))
#define _SLOG_SYSLOG _SLOG_SETCODE(1, 0)

__BEGIN_NEUTRINO
int slogf(int code, int severity, const char *format, ...) __attribute__((__format__(__printf__, 3, 4)));
int vslogf(int code, int severity, const char *format, va_list arguments);
__END_NEUTRINO

#endif
