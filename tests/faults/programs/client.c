/* Opens argv[1] and does each later argument, printing a line for each. Text after a colon is written. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __QNXNTO__
#include <devctl.h>
#include <sys/dcmd_chr.h>
#include <termios.h>
#endif

static int step(const char *path, int fd, const char *what)
{
    char data[256] = "abcdefgh";
    struct stat status;
    ssize_t done;
    if (strcmp(what, "read") == 0)
        return (done = read(fd, data, sizeof data)) < 0 ? -1 : printf("%.*s\n", (int)done, data);
    if (strcmp(what, "stat") == 0)
        return stat(path, &status) < 0 ? -1 : printf("%o\n", status.st_mode);
    if (strcmp(what, "poll") == 0 || strcmp(what, "peek") == 0)
        return printf("%d\n", poll(&(struct pollfd){fd, POLLIN, 0}, 1, what[1] == 'o' ? -1 : 0));
    if (strcmp(what, "fsync") == 0 || strcmp(what, "close") == 0)
        return (*what == 'f' ? fsync(fd) : close(fd)) < 0 ? -1 : puts("done");
#ifdef __QNXNTO__
    int value;
    if (strcmp(what, "tcgetattr") == 0)
        return (errno = devctl(fd, (int)DCMD_CHR_TCGETATTR, data, sizeof(struct termios), NULL))
                   ? -1
                   : puts("done");
    if (strcmp(what, "devctl") == 0)
        return (errno = devctl(fd, (int)__DIOTF(5, 1, char[8]), data, 8, &value))
                   ? -1
                   : printf("%d %s\n", value, data);
#endif
    return (done = write(fd, what + 1, strlen(what + 1))) < 0 ? -1 : printf("%zd\n", done);
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    int fd = open(argv[1], argc > 2 && argv[2][0] == ':' ? O_RDWR : O_RDONLY);
    for (int i = 2; i < argc; i++)
        if (fd < 0 || step(argv[1], fd, argv[i]) < 0)
            puts(strerror(errno));
}
