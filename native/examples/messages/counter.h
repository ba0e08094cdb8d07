/* A server that keeps a total. These sources build unchanged for QNX and for Linux. */
#ifndef COUNTER_H
#define COUNTER_H

#include <stdint.h>
#include <sys/iomsg.h>
#include <sys/neutrino.h>

#define COUNTER_NAME "counter"
#define COUNTER_PATH "/dev/counter"

/* QNX 8 has a type for a receive id, and earlier releases use an int. */
#ifndef __RCVID_T_SIZE
typedef int rcvid_t;
#endif

/* The status of each reply is the total. */
enum { ADD = _IO_MAX + 1, SUBSCRIBE_BY_CHANNEL, SUBSCRIBE_BY_PATH };

struct request {
    uint16_t type;
    int32_t value; /* the amount, or the subscriber's channel */
};

#endif
