/* Prints five length-prefixed messages from a door controller. Its reads block, and alarm() limits them.
 * Planted bug: the length is trusted, so a damaged one overruns the buffer on the stack. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

#define MAXTEXT 30

static volatile sig_atomic_t expired;

static void on_alarm(int sig)
{
    (void)sig;
    expired = 1;
    /* The signal may have come just before read began, so another one follows. */
    alarm(1);
}

static const char *readn(int fd, unsigned char *p, size_t n)
{
    while (n > 0 && !expired) {
        ssize_t cc = read(fd, p, n);
        if (cc > 0)
            p += cc, n -= cc;
        else if (cc == 0)
            return "unexpected end of input";
        else if (errno != EINTR && errno != EAGAIN)
            return "read error";
    }
    return n > 0 ? "timed out" : NULL;
}

static const char *showmsg(int fd)
{
    unsigned char head[2], body[MAXTEXT + 2];
    const char *why;
    unsigned len, crc = 0xffff;

    if ((why = readn(fd, head, 2)) != NULL)
        return why;
    len = head[0] << 8 | head[1];
#ifdef PLANTED
    /* The controller is trusted never to send more than MAXTEXT. */
#else
    if (len > MAXTEXT)
        return "impossible length";
#endif
    if ((why = readn(fd, body, len + 2)) != NULL)
        return why;
    for (unsigned i = 0; i < len + 2; i++) {
        crc ^= body[i];
        for (int k = 8; k > 0; k--)
            crc = crc & 1 ? (crc >> 1) ^ 0xa001 : crc >> 1;
    }
    if (crc != 0)
        return "bad CRC";
    printf("%.*s\n", (int)len, body);
    return NULL;
}

int main(int argc, char **argv)
{
    /* SA_RESTART is left out so that the alarm interrupts the read. */
    struct sigaction sa = {.sa_handler = on_alarm};
    const char *why = NULL;
    int fd = -1;

    sigaction(SIGALRM, &sa, NULL);
    if (argc != 2 || (fd = open(argv[1], O_RDONLY | O_NOCTTY)) < 0 || tcflush(fd, TCIFLUSH) < 0)
        why = "cannot open the controller";
    for (int i = 0; i < 5 && why == NULL; i++) {
        alarm(2);
        why = showmsg(fd);
        alarm(0);
    }
    if (why != NULL)
        fprintf(stderr, "alarm_messages: %s\n", why);
    return why != NULL;
}
