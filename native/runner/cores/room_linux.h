/* Keeps cores from taking the disk or the memory that programs need. On many boards /tmp is memory. */
#ifndef RUNNER_ROOM_LINUX_H
#define RUNNER_ROOM_LINUX_H

#include "../base/portable.h"

/* How many bytes a core may take in the file `fd`. */
uint64_t room_for_core(int fd);
/* Removes the large cores of a run's directory, if that lies in memory. */
void room_remove_cores(const char *directory);
/* How many processes the kernel has ended for lack of memory. */
unsigned long long room_count_kills(void);

#endif
