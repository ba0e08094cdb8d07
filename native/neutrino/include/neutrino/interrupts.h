/* Interrupts, which are all refused. Their flags exist so that the error names the call. */
#ifndef NEUTRINO_INTERRUPTS_H
#define NEUTRINO_INTERRUPTS_H

#include <neutrino/common.h>

#define _NTO_INTR_FLAGS_END 0x01
#define _NTO_INTR_FLAGS_NO_UNMASK 0x02
#define _NTO_INTR_FLAGS_PROCESS 0x04
#define _NTO_INTR_FLAGS_TRK_MSK 0x08
#define _NTO_INTR_WAIT_FLAGS_UNMASK 0x01
#define _NTO_INTR_WAIT_FLAGS_FAST 0x02

typedef struct {
    volatile unsigned value;
} intrspin_t;

__BEGIN_NEUTRINO
NEUTRINO_REFUSED(int, InterruptAttach, "interrupts");
NEUTRINO_REFUSED(int, InterruptAttach_r, "interrupts");
NEUTRINO_REFUSED(int, InterruptAttachEvent, "interrupts");
NEUTRINO_REFUSED(int, InterruptAttachEvent_r, "interrupts");
NEUTRINO_REFUSED(int, InterruptAttachThread, "interrupts");
NEUTRINO_REFUSED(int, InterruptAttachThread_r, "interrupts");
NEUTRINO_REFUSED(int, InterruptDetach, "interrupts");
NEUTRINO_REFUSED(int, InterruptWait, "interrupts");
NEUTRINO_REFUSED(int, InterruptWait_r, "interrupts");
NEUTRINO_REFUSED(int, InterruptMask, "interrupts");
NEUTRINO_REFUSED(int, InterruptUnmask, "interrupts");
NEUTRINO_REFUSED(void, InterruptLock, "interrupts");
NEUTRINO_REFUSED(void, InterruptUnlock, "interrupts");
NEUTRINO_REFUSED(void, InterruptEnable, "interrupts");
NEUTRINO_REFUSED(void, InterruptDisable, "interrupts");
__END_NEUTRINO

#endif
