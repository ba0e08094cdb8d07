/* Writes the trace. docs/faults.md gives its format. */
#ifndef SHIM_RECORDER_H
#define SHIM_RECORDER_H

#include "../scenarios/rules.h"

#define TRACE_FORMAT "qnx-workbench-trace"
/* Version 1 has no fsync, close or poll, and is read as it is. */
#define TRACE_VERSION 2

/* What the engine did with a request. */
struct handling {
    uint64_t number, arrived_us;
    uint32_t delay_ms;
    const struct rule *rule;
    /* What went to or came from the driver, where a rule made it differ from what the client saw. */
    const uint8_t *driver_data;
    size_t driver_length;
    bool is_live;     /* the driver answered it, after a replayed trace */
    bool is_withheld; /* the guard kept it from the driver */
    /* Of a poll: how often it was told to wait, when the program first woke meanwhile, and its limit. */
    uint64_t refusals, woke_us, timeout_ms;
};

void recorder_start(int fd, size_t limit, const char *os, const char *path, const struct stat *device,
                    bool replaying);
void recorder_request(const struct request *, const struct handling *);
/* A line that is no request: `key` is note, departure, service or control. */
void recorder_event(const char *key, const char *text);
/* Tells the person, in the trace and on standard error. */
void recorder_note(const char *format, ...) PRINTF_LIKE(1);
void recorder_finish(void);

#endif
