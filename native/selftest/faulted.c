/* The selftest's client for faults that last, and for those of a file: faulted DEVICE FILE.
 * It prints one word for what each call did. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

static void tell(const char *call, int result)
{
    printf("%s=%s\n", call, result >= 0 ? "ok" : errno == EIO ? "EIO" : errno == ENOSPC ? "ENOSPC" : "other");
}

static void use_device(const char *path)
{
    char data[64];
    struct pollfd input = {.fd = open(path, O_RDONLY | O_NOCTTY), .events = POLLIN};
    printf("silent=%s\n", poll(&input, 1, 100) == 0 ? "yes" : "no");
    int second = open(path, O_RDONLY | O_NOCTTY);
    printf("hangup=%s\n", read(second, data, sizeof data) == 0 && poll(&input, 1, 0) == 1 ? "yes" : "no");
    int third = open(path, O_RDONLY | O_NOCTTY);
    printf("reopened=%s\n", read(third, data, sizeof data) > 0 ? "yes" : "no");
}

static void use_file(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT, 0644);
    tell("create", file);
    tell("write", (int)write(file, "kept\n", 5));
    tell("fsync", fsync(file));
    tell("fsync", fsync(file));
    tell("close", close(file));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    use_device(argv[1]);
    use_file(argv[2]);
    return 0;
}
