/* Names of channels. name_open sends the server no message, as on QNX 7 and later without gns. */
#include "dispatching.h"

/* The name as it stands below /dev/name. Returns its size, or minus an errno value. */
static long whole_name(char whole[static NAME_MAX], const char *name, unsigned flags)
{
    if (!name || !*name || *name == '/' || strstr(name, ".."))
        return -EINVAL;
    int length =
        snprintf(whole, NAME_MAX, "%s/%s", flags & NAME_FLAG_ATTACH_GLOBAL ? "global" : "local", name);
    return length < NAME_MAX ? length + 1 : -ENAMETOOLONG;
}

static dispatch_t *create_dispatch(void)
{
    int chid = ChannelCreate(_NTO_CHF_UNBLOCK | _NTO_CHF_DISCONNECT | _NTO_CHF_COID_DISCONNECT);
    dispatch_t *dispatch = chid == -1 ? NULL : dispatch_create_channel(chid, 0);
    if (!dispatch && chid != -1)
        ChannelDestroy_r(chid);
    return dispatch;
}

name_attach_t *name_attach(dispatch_t *given, const char *name, unsigned flags)
{
    char whole[NAME_MAX];
    long size = with_errno(whole_name(whole, name, flags));
    name_attach_t *attached = size < 0 ? NULL : calloc(1, sizeof *attached);
    dispatch_t *dispatch = given || !attached ? given : create_dispatch();
    if (attached && dispatch) {
        long id = neutrino_ask((struct packet){.operation = ATTACH_NAME, .id = dispatch->chid},
                               ONE_PART(whole, (size_t)size));
        *attached = (name_attach_t){.dpp = dispatch, .chid = dispatch->chid, .mntid = (int)id};
        if (id >= 0)
            return attached;
        if (!given)
            dispatch_destroy(dispatch);
        errno = (int)-id;
    }
    free(attached);
    return NULL;
}

int name_detach(name_attach_t *attached, unsigned flags)
{
    if (!attached)
        return (int)with_errno(-EINVAL);
    if (with_errno(
            neutrino_ask((struct packet){.operation = DETACH_NAME, .value = attached->mntid}, NO_PARTS)) < 0)
        return -1;
    if (!(flags & NAME_FLAG_DETACH_SAVEDPP))
        dispatch_destroy(attached->dpp);
    free(attached);
    return 0;
}

int name_open(const char *name, int flags)
{
    char whole[NAME_MAX];
    long size = whole_name(whole, name, (unsigned)flags);
    return (int)with_errno(
        size < 0 ? size
                 : neutrino_ask((struct packet){.operation = OPEN_NAME}, ONE_PART(whole, (size_t)size)));
}

int name_close(int coid)
{
    return ConnectDetach(coid);
}
