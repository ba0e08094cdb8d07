#ifndef NEUTRINO_SYS_PATHMGR_H
#define NEUTRINO_SYS_PATHMGR_H

#include <neutrino/common.h>

__BEGIN_NEUTRINO
NEUTRINO_REFUSED(int, pathmgr_symlink, "QNX's path manager");
NEUTRINO_REFUSED(int, pathmgr_unlink, "QNX's path manager");
__END_NEUTRINO

#endif
