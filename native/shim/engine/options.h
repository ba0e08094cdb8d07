/* The shim's command line. */
#ifndef SHIM_OPTIONS_H
#define SHIM_OPTIONS_H

#include "backend.h"
#include "sources.h"

extern const char USAGE[];

struct options {
    struct attachment attachment;
    const char *scenario_file, *trace_file, *replay_file, *guard_file;
    struct bytes rules;
    size_t trace_limit;
    uint64_t stop_after;
    enum past_trace past_trace;
    bool attached, has_services, guards_at_once;
    char **command;
};

/* Exits with the usage for what it cannot read. */
struct options options_read(char **argv);

#endif
