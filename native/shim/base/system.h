/* Memory, time, threads and files, with failure handled once. */
#ifndef SHIM_SYSTEM_H
#define SHIM_SYSTEM_H

#include "shim.h"

#include <pthread.h>
#include <time.h>

_Noreturn void shim_die(int status, const char *format, ...) PRINTF_LIKE(2);
void *shim_resize(void *memory, size_t size);
void *shim_zeroed(size_t size);

uint64_t clock_us(void);
struct timespec deadline_in(uint64_t milliseconds);
void pause_for(uint64_t milliseconds);
/* A condition whose timed waits take `deadline_in`. */
void condition_init(pthread_cond_t *condition);
void thread_start(void *(*body)(void *), void *argument);

bool write_whole(int fd, const void *data, size_t length);

#endif
