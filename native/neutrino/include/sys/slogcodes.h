#include <sys/slog.h>

#define _SLOGC_TEST 10000
#define _SLOGC_PRIVATE_START 1000000
