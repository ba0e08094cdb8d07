/* Takes this library, which the runner put first, out of LD_PRELOAD again. A program that it starts may be
 * unable to load it, and on Linux the runner can read such a program's buffer when it dies. */
#include <stdlib.h>
#include <string.h>

__attribute__((constructor)) static void leave_the_environment(void)
{
    char *list = getenv("LD_PRELOAD");
    const char *rest = list ? strchr(list, ':') : NULL;
    if (rest)
        memmove(list, rest + 1, strlen(rest));
    else
        unsetenv("LD_PRELOAD");
}
