/* The broker's own process: it admits connections, and ends with the world's last member. */
#ifndef BROKER_WORLD_H
#define BROKER_WORLD_H

#include "base.h"

/* `listener` is bound to the world's address. */
_Noreturn void world_serve(int listener);

#endif
