/* Security policies. These act as on a system that has none loaded. */
#ifndef NEUTRINO_SECPOL_SECPOL_H
#define NEUTRINO_SECPOL_SECPOL_H

#include <stdbool.h>
#include <sys/dispatch.h>

#define SECPOL_TYPE_NAME 1

typedef struct secpol_file secpol_file_t;

__BEGIN_NEUTRINO
int secpol_transition_type(secpol_file_t *policy, const char *name, uint32_t flags);
int secpol_resmgr_attach(secpol_file_t *policy, dispatch_t *dispatch, resmgr_attr_t *sizes, const char *path,
                         enum _file_type type, unsigned flags, const resmgr_connect_funcs_t *connects,
                         const resmgr_io_funcs_t *calls, void *handle, bool *permissions_were_set);
__END_NEUTRINO

#endif
