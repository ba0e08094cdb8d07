/* Calls that are accepted and change nothing here. The result of a run that links any of them says so. */
#include "../library.h"

#include <secpol/secpol.h>
#include <sys/procmgr.h>

__asm__(".ident \"qnx-workbench unenforced\"");

#define SHORTEST_PERIOD 10000

int procmgr_ability(pid_t pid, unsigned ability, ...)
{
    (void)pid, (void)ability;
    return EOK;
}

int secpol_transition_type(secpol_file_t *policy, const char *name, uint32_t flags)
{
    (void)policy, (void)name, (void)flags;
    return 0;
}

int secpol_resmgr_attach(secpol_file_t *policy, dispatch_t *dispatch, resmgr_attr_t *sizes, const char *path,
                         enum _file_type type, unsigned flags, const resmgr_connect_funcs_t *connects,
                         const resmgr_io_funcs_t *calls, void *handle, bool *permissions_were_set)
{
    (void)policy;
    if (permissions_were_set)
        *permissions_were_set = false;
    return resmgr_attach(dispatch, sizes, path, type, flags, connects, calls, handle);
}

static long exchange_period(const struct _clockperiod *wanted, struct _clockperiod *old)
{
    static uint32_t period = 1000000;
    if (wanted && wanted->nsec < SHORTEST_PERIOD)
        return -EINVAL;
    uint32_t former = wanted ? __atomic_exchange_n(&period, wanted->nsec, __ATOMIC_RELAXED)
                             : __atomic_load_n(&period, __ATOMIC_RELAXED);
    if (old)
        *old = (struct _clockperiod){.nsec = former};
    return 0;
}

CALL(ClockPeriod,
     (clockid_t clock, const struct _clockperiod *wanted, struct _clockperiod *old, int reserved),
     ((void)clock, (void)reserved, exchange_period(wanted, old)))

static long control_thread(int command, void *data)
{
    static __thread unsigned runmask = ~0u;
    unsigned former = runmask;
    if (command != _NTO_TCTL_RUNMASK && command != _NTO_TCTL_RUNMASK_GET_AND_SET)
        return -ENOTSUP;
    unsigned wanted = command == _NTO_TCTL_RUNMASK ? (unsigned)(uintptr_t)data : *(unsigned *)data;
    runmask = wanted ? wanted : former;
    if (command == _NTO_TCTL_RUNMASK_GET_AND_SET)
        *(unsigned *)data = former;
    return 0;
}

CALL(ThreadCtl, (int command, void *data), control_thread(command, data))
