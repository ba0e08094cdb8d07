/* Asks a voltmeter for four channels. The terminal driver keeps the time limit, through VMIN=0 and VTIME.
 * Planted bug: a failed measurement goes unnoticed, so the last channel's reply, which is still in the
 * buffer, is printed for this one. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#define REPLY_LEN 13

static int Port;
static char Reply[REPLY_LEN + 1];

/* Fills Reply and returns 1, or returns 0 when the meter gives no sound answer. */
static int Measure(int channel)
{
    for (int attempt = 0; attempt < 2; attempt++) {
        char cmd[] = "MEAS 0\n", in[REPLY_LEN + 1] = "", tail[8];
        int sent = 0, got = 0, n;
        unsigned char check = 0;

        cmd[5] += channel;
        if (tcflush(Port, TCIFLUSH) < 0)
            return 0;
        while (cmd[sent]) {
            if ((n = write(Port, cmd + sent, strlen(cmd + sent))) >= 0)
                sent += n;
            else if (errno != EINTR && errno != EAGAIN)
                return 0;
        }
        /* With VMIN=0, a read of nothing means that the time ran out. */
        while (got < REPLY_LEN && (n = read(Port, in + got, REPLY_LEN - got)) != 0) {
            if (n > 0)
                got += n;
            else if (errno != EINTR && errno != EAGAIN)
                return 0;
        }
        for (int i = 0; i < 9; i++)
            check ^= in[i];
        sprintf(tail, "*%02X\n", check);
        if (in[0] == cmd[5] && strcmp(in + 9, tail) == 0) {
            strcpy(Reply, in);
            return 1;
        }
    }
    return 0;
}

int main(int argc, char **argv)
{
    struct termios tio;

    if (argc != 2 || (Port = open(argv[1], O_RDWR | O_NOCTTY)) < 0 || tcgetattr(Port, &tio) < 0) {
        puts("Cannot open the meter.");
        return 1;
    }
    cfmakeraw(&tio);
    cfsetspeed(&tio, B9600);
    tio.c_cc[VMIN] = 0;
    tio.c_cc[VTIME] = 3;
    if (tcsetattr(Port, TCSANOW, &tio) < 0) {
        puts("Cannot set the port up.");
        return 1;
    }
    for (int channel = 0; channel < 4; channel++) {
#ifdef PLANTED
        Measure(channel);
#else
        if (!Measure(channel)) {
            printf("No answer for channel %d.\n", channel);
            return 1;
        }
#endif
        printf("CH%d %7.3f V\n", channel, atof(Reply + 2));
    }
    close(Port);
    return 0;
}
