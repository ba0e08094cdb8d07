/* The two ioctls of a resource manager on Linux, as native/neutrino/shared/protocol.h has them. */
#ifndef SHIM_NEUTRINO_ABI_H
#define SHIM_NEUTRINO_ABI_H

#include <stdbool.h>
#include <stddef.h>

#include "fuse_abi_linux.h"

#define IOCTL_IDENTIFY 0x8004e901u
#define IOCTL_DEVCTL 0xc000e902u
#define IOCTL_SIZE_BITS 0x3fff0000u

struct carried_devctl {
    int32_t command, result;
    uint32_t sent, room;
    uint8_t data[(IOCTL_SIZE_BITS >> 16) + 1];
};
#define HEAD_SIZE offsetof(struct carried_devctl, data)

static inline bool is_carried_devctl(const struct wire_ioctl *wire)
{
    return (wire->cmd & ~IOCTL_SIZE_BITS) == IOCTL_DEVCTL && wire->in_size >= HEAD_SIZE;
}

#endif
