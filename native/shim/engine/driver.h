/* The real driver, behind each client's own open of it. */
#ifndef SHIM_DRIVER_H
#define SHIM_DRIVER_H

#include "request.h"

struct handle *handle_create(uint64_t number);
struct handle *handle_keep(struct handle *);
/* The last release closes the driver. */
void handle_release(struct handle *);

/* Blocks for as long as the driver does, or until a signal. */
void driver_call(struct request *);

#endif
