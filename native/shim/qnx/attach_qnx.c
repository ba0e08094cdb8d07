#include "backend_qnx.h"

#include "../base/system.h"

static iofunc_ocb_t *create_client(resmgr_context_t *context, iofunc_attr_t *attributes)
{
    (void)context, (void)attributes;
    return shim_zeroed(sizeof(struct client));
}

static void free_client(iofunc_ocb_t *ocb)
{
    bytes_free(&((struct client *)ocb)->reply);
    free(ocb);
}

static iofunc_funcs_t client_functions = {
    .nfuncs = _IOFUNC_NFUNCS,
    .ocb_calloc = create_client,
    .ocb_free = free_client,
};

static iofunc_mount_t *client_mount(void)
{
    iofunc_mount_t *mount = shim_zeroed(sizeof *mount);
    iofunc_mount_init(mount, sizeof *mount);
    mount->funcs = &client_functions;
    /* Without this the library refuses O_SYNC, O_DSYNC and O_RSYNC before the driver is asked. */
    mount->conf |= IOFUNC_PC_SYNC_IO;
    return mount;
}

int attach_path(dispatch_t *dispatch, const char *path, unsigned flags,
                const resmgr_connect_funcs_t *connects, const resmgr_io_funcs_t *calls,
                iofunc_attr_t *attributes)
{
    resmgr_attr_t sizes = {.nparts_max = 2, .msg_max_size = 4096};
    attributes->mount = client_mount();
    int id = resmgr_attach(dispatch, &sizes, path, _FTYPE_ANY, flags, connects, calls, attributes);
    if (id >= 0)
        return id;
    if (errno == EACCES)
        shim_die(
            STATUS_CANNOT_ATTACH,
            "the security policy does not let the shim attach %s (EACCES). Add `allow_attach shim_t %s;` to "
            "the policy, as in shim.secpol, and start the shim with `on -T shim_t`.",
            path, path);
    if (errno == EPERM)
        shim_die(
            STATUS_CANNOT_ATTACH,
            "the shim lacks the pathspace ability to attach %s (EPERM). Run it as root, enable sudo for the "
            "target, or grant the ability in the security policy, as in shim.secpol.",
            path);
    shim_die(STATUS_CANNOT_ATTACH, "cannot attach %s: %s. A name made with name_attach cannot be covered.",
             path, strerror(errno));
}
