/* The ioctls and devctls that rules and traces know by name. Either name selects one, on both systems. */
#ifndef SHIM_NAMES_H
#define SHIM_NAMES_H

#include "../base/shim.h"

enum command_kind {
    HARMLESS,      /* it changes nothing that lasts, so the guard lets it pass */
    SETS_TERMINAL, /* it may give reads a timeout */
    CHANGES,
};

struct command_name {
    const char *name, *on_qnx;
    enum command_kind kind;
};

/* NULL for a name that is not known. */
const struct command_name *command_named(const char *name, size_t length);

#endif
