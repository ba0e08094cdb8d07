/* The two facts of the system page that hold here: the rate of ClockCycles, and the count of CPUs. */
#ifndef NEUTRINO_SYS_SYSPAGE_H
#define NEUTRINO_SYS_SYSPAGE_H

#include <sys/neutrino.h>

struct qtime_entry {
    uint64_t cycles_per_sec;
};

struct syspage_entry {
    uint16_t num_cpu;
    struct qtime_entry qtime;
};

#define SYSPAGE_ENTRY(entry) (&_syspage_ptr->entry)

__BEGIN_NEUTRINO
extern struct syspage_entry *_syspage_ptr;
__END_NEUTRINO

#endif
