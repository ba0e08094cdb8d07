/* The resource manager that the checks of files use. It holds one line, and a read waits until there is
 * one. */
#ifndef DEVICE_H
#define DEVICE_H

#include "checks.h"

#include <devctl.h>

struct device_counts {
    int opens, held, pulses;
};

#define DEVICE_COUNT __DIOF(_DCMD_MISC, 1, struct device_counts)
/* Doubles a number, and returns 5. */
#define DEVICE_DOUBLE __DIOTF(_DCMD_MISC, 2, int)
/* Answers only once a second one is being handled too. */
#define DEVICE_MEET __DION(_DCMD_MISC, 3)
#define DEVICE_DIE __DION(_DCMD_MISC, 4)
/* A message of its own, whose reply has the status 99. It also sends the device a pulse. */
#define DEVICE_PRIVATE (_IO_MAX + 1)
/* The value of a pulse with this code is added to `pulses`. */
#define DEVICE_PULSE 20

extern char device_path[];

/* Returns once the path is attached. */
pid_t start_device(void);

#endif
