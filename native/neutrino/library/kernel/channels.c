/* Channels and connections. */
#include "calls.h"

CALL_WITH_RESULT(int, ChannelCreate, (unsigned flags),
                 neutrino_ask((struct packet){.operation = CREATE_CHANNEL, .value = flags}, NO_PARTS))
CALL(ChannelDestroy, (int chid),
     neutrino_ask((struct packet){.operation = DESTROY_CHANNEL, .id = chid}, NO_PARTS))

/* A connection that is no side channel takes a descriptor's number, so it holds one. */
static long attach(uint32_t node, pid_t pid, int chid, unsigned index)
{
    int saved = errno, held = -1;
    if (node != ND_LOCAL_NODE)
        return -ESRCH;
    if (index < _NTO_SIDE_CHANNEL) {
        int lowest = open("/", O_PATH | O_CLOEXEC);
        held = lowest >= 0 && (unsigned)lowest < index ? fcntl(lowest, F_DUPFD_CLOEXEC, (int)index) : lowest;
        if (held != lowest)
            close(lowest);
        errno = saved;
        if (held < 0)
            return -EMFILE;
        index = (unsigned)held;
    }
    long coid =
        neutrino_ask((struct packet){.operation = ATTACH, .pid = pid, .id = chid, .value = index}, NO_PARTS);
    if (coid < 0 && held >= 0)
        close(held);
    return coid;
}

CALL_WITH_RESULT(int, ConnectAttach, (uint32_t node, pid_t pid, int chid, unsigned index, int flags),
                 ((void)flags, attach(node, pid, chid, index)))

static long detach(int coid)
{
    long result = neutrino_open_number(coid)
                      ? 0
                      : neutrino_ask((struct packet){.operation = DETACH, .id = coid}, NO_PARTS);
    if (result == 0 && coid < _NTO_SIDE_CHANNEL)
        close(coid);
    return result;
}

CALL(ConnectDetach, (int coid), detach(coid))

static long describe_server(pid_t pid, int coid, struct _server_info *info)
{
    int open = pid && pid != getpid() ? 0 : neutrino_open_number(coid);
    struct packet packet = {.operation = DESCRIBE_SERVER, .pid = pid, .id = open ? OPENS + open : coid};
    int result = neutrino_call(&packet, NO_PARTS, NO_PARTS, BRIEFLY);
    if (result == 0 && info)
        *info = packet.info;
    return result ? result : open ? coid : packet.value;
}

CALL_WITH_RESULT(int, ConnectServerInfo, (pid_t pid, int coid, struct _server_info *info),
                 describe_server(pid, coid, info))

static long describe_client(int scoid, struct _client_info *info)
{
    struct packet packet = {.operation = DESCRIBE_CLIENT, .id = scoid};
    return neutrino_call(&packet, NO_PARTS, ONE_PART(info, sizeof *info), BRIEFLY);
}

CALL(ConnectClientInfo, (int scoid, struct _client_info *info, int group_count),
     ((void)group_count, describe_client(scoid, info)))
