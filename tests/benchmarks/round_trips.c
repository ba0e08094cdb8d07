/* round_trips pipe|message COUNT: prints the nanoseconds that 64 bytes take to another process and back. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/neutrino.h>
#include <sys/wait.h>
#include <unistd.h>

static char bytes[64];
static int there[2], back[2], chid, coid;

static int ask_by_pipe(void)
{
    return write(there[1], bytes, sizeof bytes) > 0 && read(back[0], bytes, sizeof bytes) > 0;
}

static int answer_by_pipe(void)
{
    return read(there[0], bytes, sizeof bytes) > 0 && write(back[1], bytes, sizeof bytes) > 0;
}

static int ask_by_message(void)
{
    return MsgSend(coid, bytes, sizeof bytes, bytes, sizeof bytes) == 0;
}

static int answer_by_message(void)
{
    return MsgReply(MsgReceive(chid, bytes, sizeof bytes, NULL), 0, bytes, sizeof bytes) == 0;
}

static void repeat(int (*step)(void), int count)
{
    while (count--)
        if (!step())
            exit(1);
}

int main(int count, char **words)
{
    if (count != 3 || pipe(there) < 0 || pipe(back) < 0 || (chid = ChannelCreate(0)) < 0)
        return 2;
    int by_pipe = strcmp(words[1], "pipe") == 0, trips = atoi(words[2]);
    if (fork() == 0) {
        coid = ConnectAttach(0, getppid(), chid, _NTO_SIDE_CHANNEL, 0);
        uint64_t start = ClockCycles();
        repeat(by_pipe ? ask_by_pipe : ask_by_message, trips);
        printf("%llu\n", (unsigned long long)((ClockCycles() - start) / (unsigned)trips));
        return 0;
    }
    repeat(by_pipe ? answer_by_pipe : answer_by_message, trips);
    return wait(NULL) < 0;
}
