/* Keeps the total, and tells it to each new subscriber. That is its bug: it sends before it has replied. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/dispatch.h>
#include <unistd.h>

#include "counter.h"

static long total;

static void tell_channel(pid_t pid, int chid)
{
    int coid = ConnectAttach(0, pid, chid, _NTO_SIDE_CHANNEL, 0);
    MsgSend(coid, &total, sizeof total, NULL, 0);
    ConnectDetach(coid);
}

static void tell_path(void)
{
    int fd = open(COUNTER_PATH, O_WRONLY);
    dprintf(fd, "%ld\n", total);
    close(fd);
}

int main(void)
{
    name_attach_t *attached = name_attach(NULL, COUNTER_NAME, 0);
    while (attached) {
        union {
            struct _pulse pulse;
            struct request request;
        } message;
        struct _msg_info client;
        rcvid_t rcvid = MsgReceive(attached->chid, &message, sizeof message, &client);
        if (rcvid == -1)
            break;
        if (rcvid == 0) {
            if (message.pulse.code == _PULSE_CODE_DISCONNECT)
                ConnectDetach(message.pulse.scoid);
            continue;
        }
        if (message.request.type == ADD)
            total += message.request.value;
        else if (message.request.type == SUBSCRIBE_BY_CHANNEL)
            tell_channel(client.pid, message.request.value);
        else if (message.request.type == SUBSCRIBE_BY_PATH)
            tell_path();
        MsgReply(rcvid, total, NULL, 0);
    }
    perror("server");
    return 1;
}
