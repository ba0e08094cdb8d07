/* Events, and the timers that deliver them. A function that can fail returns minus an errno value. */
#ifndef BROKER_EVENTS_H
#define BROKER_EVENTS_H

#include "connections.h"

#define MAX_REGISTERED_EVENTS 16384
#define MAX_TIMERS 4096
#define SHORTEST_PERIOD (MILLISECOND / 10)

/* The type of the event with which a driver wakes a poll(). Its value is the open's number. */
#define EVENT_FOR_POLL 0x7f
extern void (*wake_poll)(int open_number);

/* `server` is the only process that may deliver it, or 0 for any. Returns its handle. */
int64_t event_register(pid_t owner, pid_t server, const struct sigevent *event);
int event_unregister(pid_t owner, int64_t handle);
/* `tid` is the client's thread that sent the message, or 0. */
int event_deliver(pid_t server, const struct client *client, pid_t tid, struct sigevent event,
                  bool only_verifies);

int timer_add(pid_t owner, pid_t tid, int priority, clockid_t clock, struct sigevent event);
/* With a null `time` it only tells what is `left`. */
int timer_set(pid_t owner, int64_t id, int flags, const struct _itimer *time, struct _itimer *left);
int timer_remove(pid_t owner, int64_t id);

void events_hand_over(pid_t from, pid_t to);
void events_forget(pid_t owner);

#endif
