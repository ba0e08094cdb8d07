/* The requests in flight, and how to get a client out of one. */
#ifndef SHIM_WAITING_H
#define SHIM_WAITING_H

#include "request.h"

void waiting_start(void);
/* False when MAX_WAITING requests are in flight already. */
bool waiting_enter(struct request *);
void waiting_leave(struct request *);

/* False when the client was interrupted first. */
bool waiting_delay(struct request *, uint32_t milliseconds);
void waiting_end_delays(void);
/* Ends the request's delay, or interrupts its call to the driver. False when it is not in flight. */
bool waiting_interrupt(uint64_t id);
/* Interrupts every other thread's request on an open of the device. */
void waiting_interrupt_others(void);

/* A request is held while the workbench acts on a service. Each `waiting_proceed` ends the oldest hold. */
uint64_t waiting_begin_hold(void);
void waiting_hold(uint64_t ticket);
void waiting_proceed(void);

/* Frees every client, within a second. */
void waiting_stop(void);

#endif
