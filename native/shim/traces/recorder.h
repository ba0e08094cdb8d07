/* Writes the trace. docs/faults.md gives its format. */
#ifndef SHIM_RECORDER_H
#define SHIM_RECORDER_H

#include "../scenarios/rules.h"

#define TRACE_FORMAT "qnx-workbench-trace"
#define TRACE_VERSION 1

/* What the engine did with a request. */
struct handling {
    uint64_t number, arrived_us;
    uint32_t delay_ms;
    const struct rule *rule;
    /* What went to or came from the driver, where a rule made it differ from what the client saw. */
    const uint8_t *driver_data;
    size_t driver_length;
};

void recorder_start(int fd, size_t limit, const char *path, const struct stat *device, bool replaying);
void recorder_request(const struct request *, const struct handling *);
/* A line that is no request: `key` is note, departure or control. */
void recorder_event(const char *key, const char *text);
/* Tells the person, in the trace and on standard error. */
void recorder_note(const char *format, ...) PRINTF_LIKE(1);
void recorder_finish(void);

#endif
