/* Attached names, such as "local/sensor". A function that can fail returns minus an errno value. */
#ifndef BROKER_NAMES_H
#define BROKER_NAMES_H

#include "messages.h"

#define MAX_NAMES 4096

/* It is called with each name that is attached. */
extern void (*on_name_attached)(const char *name);

/* Returns the number by which to detach it. */
int name_add(const char *name, struct channel *channel);
struct channel *name_find(const char *name);
int name_remove(pid_t owner, int64_t number);
void names_forget(const struct channel *channel);

#endif
