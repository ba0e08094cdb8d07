#include_next <sys/types.h>
#include <sys/platform.h>
