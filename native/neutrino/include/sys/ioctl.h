#include_next <sys/ioctl.h>

#ifndef NEUTRINO_SYS_IOCTL_H
#define NEUTRINO_SYS_IOCTL_H

#include <neutrino/common.h>

__BEGIN_NEUTRINO
NEUTRINO_REPLACES(ioctl);
__END_NEUTRINO

#endif
