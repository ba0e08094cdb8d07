#ifndef NEUTRINO_HW_INOUT_H
#define NEUTRINO_HW_INOUT_H

#include <sys/platform.h>

__BEGIN_NEUTRINO
NEUTRINO_REFUSED(uint8_t, in8, "device registers");
NEUTRINO_REFUSED(uint16_t, in16, "device registers");
NEUTRINO_REFUSED(uint32_t, in32, "device registers");
NEUTRINO_REFUSED(void, out8, "device registers");
NEUTRINO_REFUSED(void, out16, "device registers");
NEUTRINO_REFUSED(void, out32, "device registers");
__END_NEUTRINO

#endif
