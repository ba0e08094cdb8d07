/* Loaded into a program before it starts, so that each line it prints leaves at once.
 * C holds back what goes to a pipe, and a crash or a kill would lose it. The program's own setvbuf() wins. */
#include <stdio.h>
#include <stdlib.h>

__attribute__((constructor)) static void buffer_by_lines(void)
{
    /* A run that stands in for a local program writes just what that would, and in the same order. */
    if (getenv("QNX_WORKBENCH_EXACT"))
        return;
    /* Some C libraries take a size of 0 to mean no buffer. */
    setvbuf(stdout, NULL, _IOLBF, BUFSIZ);
}
