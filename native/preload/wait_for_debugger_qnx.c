/* Holds a program that is to be debugged, before its own constructors, until the debugger has attached. The
 * runner names two descriptors: one to say so on, and one that it closes to let the program go on. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

__attribute__((constructor)) static void wait_for_debugger(void)
{
    const char *named = getenv("QNX_WORKBENCH_GATE");
    int arrival, gate, saved = errno;
    if (!named || sscanf(named, "%d %d", &arrival, &gate) != 2)
        return;
    unsetenv("QNX_WORKBENCH_GATE");
    while (write(arrival, "", 1) == -1 && errno == EINTR)
        continue;
    while (read(gate, &(char){0}, 1) == -1 && errno == EINTR)
        continue;
    close(arrival);
    close(gate);
    errno = saved;
}
