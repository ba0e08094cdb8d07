/* A daemon that logs a level sensor for ever. It looks for input with FIONREAD every 20 ms, and connects
 * again after an error or half a second without a sound reading.
 * Planted bug: the result of sensor_open is used unchecked, so a failed open dereferences NULL. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

typedef struct {
    int fd, idle_ticks;
    char last[8];
} sensor_t;

static sensor_t *sensor_open(const char *path)
{
    sensor_t *s = calloc(1, sizeof(*s));
    if (s && (s->fd = open(path, O_RDONLY | O_NOCTTY | O_NONBLOCK)) < 0) {
        free(s);
        return NULL;
    }
    return s;
}

/* A window over the last eight bytes finds the next reading by itself after damage. */
static void sensor_feed(sensor_t *s, char c)
{
    char *w = s->last, tail[5];
    memmove(w, w + 1, 7);
    w[7] = c;
    snprintf(tail, sizeof(tail), "*%02X\n", (unsigned char)(w[0] ^ w[1] ^ w[2] ^ w[3]));
    if (w[0] != '\0' && memcmp(w + 4, tail, 4) == 0) {
        printf("level %.4s mm\n", w);
        s->idle_ticks = 0;
    }
}

/* Returns why the connection is no good, or NULL while it is. */
static const char *sensor_tick(sensor_t *s)
{
    char buf[128];
    int pending;
    if (++s->idle_ticks > 25)
        return "no readings";
    if (ioctl(s->fd, FIONREAD, &pending) < 0)
        return strerror(errno);
    if (pending == 0)
        return NULL;
    ssize_t n = read(s->fd, buf, (size_t)pending < sizeof(buf) ? (size_t)pending : sizeof(buf));
    if (n < 0)
        return errno == EAGAIN || errno == EINTR ? NULL : strerror(errno);
    for (ssize_t i = 0; i < n; i++)
        sensor_feed(s, buf[i]);
    return n == 0 ? "end of file" : NULL;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        return 2;
    setvbuf(stdout, NULL, _IOLBF, 0);
    for (;; usleep(100000)) {
        const char *problem;
        sensor_t *s = sensor_open(argv[1]);
#ifdef PLANTED
        /* The sensor is assumed to be always there. */
#else
        if (!s) {
            fprintf(stderr, "warning: cannot connect: %s\n", strerror(errno));
            continue;
        }
#endif
        while (!(problem = sensor_tick(s)))
            usleep(20000);
        fprintf(stderr, "warning: reconnecting: %s\n", problem);
        close(s->fd);
        free(s);
    }
}
