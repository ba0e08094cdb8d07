#ifndef NEUTRINO_DEVCTL_H
#define NEUTRINO_DEVCTL_H

#include <errno.h>
#include <stddef.h>
#include <sys/types.h>
#include <sys/uio.h>

#define DEVDIR_NONE 0x00000000
#define DEVDIR_FROM 0x40000000
#define DEVDIR_TO 0x80000000
#define DEVDIR_TOFROM 0xC0000000

#define NEUTRINO_COMMAND(direction, size, group, number)                                                     \
    ((int)((direction) + ((unsigned)(size) << 16) + ((group) << 8) + (number)))
#define __DION(group, number) NEUTRINO_COMMAND(DEVDIR_NONE, 0, group, number)
#define __DIOF(group, number, type) NEUTRINO_COMMAND(DEVDIR_FROM, sizeof(type), group, number)
#define __DIOT(group, number, type) NEUTRINO_COMMAND(DEVDIR_TO, sizeof(type), group, number)
#define __DIOTF(group, number, type) NEUTRINO_COMMAND(DEVDIR_TOFROM, sizeof(type), group, number)
#define get_device_command(command) ((command) & 0xffff)
#define get_device_direction(command) ((command) & DEVDIR_TOFROM)

#define _DCMD_ALL 0x01
#define _DCMD_FSYS 0x02
#define _DCMD_BLK 0x02
#define _DCMD_CHR 0x03
#define _DCMD_NET 0x04
#define _DCMD_MISC 0x05

__BEGIN_NEUTRINO
/* Each returns an errno value, and leaves errno alone. */
int devctl(int fd, int command, void *data, size_t size, int *result);
int devctlv(int fd, int command, size_t send_parts, size_t reply_parts, const iov_t *send, const iov_t *reply,
            int *result);
__END_NEUTRINO

#endif
