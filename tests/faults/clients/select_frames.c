/* Prints six frames from an accelerometer, and waits for each with select(). A damaged frame is fatal.
 * Planted bug: whatever one read returns is taken for a whole frame, so a short read ends the program
 * with a complaint about a frame that was sound. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/select.h>
#include <termios.h>
#include <unistd.h>

struct frame {
    unsigned char sync, counter, axis[3][2], check;
};

static void next_frame(int fd, struct frame *f)
{
    /* Linux counts this down, so the second is a limit for the whole frame. */
    struct timeval left = {1, 0};
    size_t have = 0;

    while (have < sizeof *f) {
        fd_set readable;
        FD_ZERO(&readable);
        FD_SET(fd, &readable);
        switch (select(fd + 1, &readable, NULL, NULL, &left)) {
        case -1:
            if (errno == EINTR)
                continue;
            err(1, "select");
        case 0:
            errx(2, "no frame for a second");
        }
        ssize_t n = read(fd, (char *)f + have, sizeof *f - have);
        if (n == -1 && (errno == EINTR || errno == EAGAIN))
            continue;
        if (n == -1)
            err(1, "read");
        if (n == 0)
            errx(1, "the sensor went away");
#ifdef PLANTED
        have = sizeof *f;
#else
        have += n;
#endif
    }
}

static int axis(const struct frame *f, int i)
{
    return (short)(f->axis[i][0] << 8 | f->axis[i][1]);
}

int main(int argc, char *argv[])
{
    if (argc != 2)
        errx(64, "usage: select_frames device");
    int fd = open(argv[1], O_RDONLY | O_NOCTTY);
    if (fd == -1)
        err(1, "%s", argv[1]);
    /* Old input may begin in the middle of a frame. */
    if (tcflush(fd, TCIFLUSH) == -1)
        err(1, "tcflush");

    for (int i = 0; i < 6; i++) {
        struct frame f = {0};
        unsigned char sum = 0;
        next_frame(fd, &f);
        for (size_t k = 0; k < sizeof f; k++)
            sum += ((unsigned char *)&f)[k];
        if (f.sync != 0xA5 || sum != 0)
            errx(3, "damaged frame");
        printf("x=%d y=%d z=%d\n", axis(&f, 0), axis(&f, 1), axis(&f, 2));
    }
    close(fd);
    return 0;
}
