/* The real driver, behind each client's own open of it. */
#ifndef SHIM_DRIVER_H
#define SHIM_DRIVER_H

#include "request.h"

struct handle *handle_create(uint64_t number);
struct handle *handle_keep(struct handle *);
/* The last release closes the driver. */
void handle_release(struct handle *);

/* Cuts off every open that exists, as when a device is unplugged. A later open reaches it again. */
void driver_hang_up(void);
bool handle_is_hung_up(const struct handle *);
/* How long a rule still keeps the device silent for this open. */
uint32_t handle_silence_ms(const struct handle *, enum direction);
void driver_end_silences(void);

/* Blocks for as long as the driver does, or until a signal. */
void driver_call(struct request *);

#endif
