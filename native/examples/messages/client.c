/* Adds three numbers to the server's total. With the argument "subscribe", it then deadlocks with the
 * server. */
#include <stdio.h>
#include <string.h>
#include <sys/dispatch.h>

#include "counter.h"

static long subscribe(int coid)
{
    struct request request = {SUBSCRIBE_BY_CHANNEL, ChannelCreate(0)};
    return MsgSend(coid, &request, sizeof request, NULL, 0);
}

int main(int argc, char **argv)
{
    int coid = name_open(COUNTER_NAME, 0);
    for (int amount = 1; amount <= 3; amount++) {
        struct request request = {ADD, amount};
        long total = MsgSend(coid, &request, sizeof request, NULL, 0);
        if (total == -1) {
            perror("client");
            return 1;
        }
        printf("total %ld\n", total);
    }
    return argc > 1 && strcmp(argv[1], "subscribe") == 0 && subscribe(coid) == -1;
}
