#include_next <sys/stat.h>
#include <sys/platform.h>

/* A named special file. Linux leaves this type unused. */
#define S_IFNAM 0050000
#define S_ISNAM(mode) (((mode) & S_IFMT) == S_IFNAM)
#define S_IPERMS 0777
