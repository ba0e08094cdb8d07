/* The modes in which an open shares its file. Every open here is SH_DENYNO. */
#ifndef NEUTRINO_SHARE_H
#define NEUTRINO_SHARE_H

#include <fcntl.h>
#include <neutrino/common.h>

#define SH_COMPAT 0x00
#define SH_DENYRW 0x10
#define SH_DENYWR 0x20
#define SH_DENYRD 0x30
#define SH_DENYNO 0x40

__BEGIN_NEUTRINO
NEUTRINO_REFUSED(int, sopen, "QNX's sharing modes");
__END_NEUTRINO

#endif
