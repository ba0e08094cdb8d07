/* Sends all of a folder's files of one kind at once, since each request would cost a round trip. */
#include "../base/portable.h"

#include <ftw.h>

#include "../base/frames.h"
#include "../commands.h"

#define OPEN_FOLDERS 16

/* nftw passes no context. */
static const char *folder, *suffix;
static long long bytes_left;

static int send_file(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    static char chunk[CHUNK_BYTES];
    size_t length = strlen(path), ending = strlen(suffix);
    (void)position;
    if (kind != FTW_F || !S_ISREG(status->st_mode) || length < strlen(folder) + ending ||
        strcmp(path + length - ending, suffix) != 0)
        return 0;
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    if (fd == -1)
        return -1;
    frame_write(STDOUT_FILENO, "file", 0, path + strlen(folder), length - strlen(folder));
    ssize_t count;
    while ((count = read_some(fd, chunk, sizeof chunk)) > 0 && (bytes_left -= count) >= 0)
        if (!frame_write(STDOUT_FILENO, "data", 0, chunk, (size_t)count))
            _exit(1);
    int reason = bytes_left < 0 ? EFBIG : errno;
    close(fd);
    errno = reason;
    return count == 0 ? 0 : -1;
}

/* A folder that does not exist has no files. */
int gather_command(char **words)
{
    folder = words[0];
    suffix = words[1];
    bytes_left = strtoll(words[2], NULL, 10);
    if ((access(folder, F_OK) == -1 && errno == ENOENT) || nftw(folder, send_file, OPEN_FOLDERS, FTW_PHYS) == 0)
        return !frame_write(STDOUT_FILENO, "gathered", 0, NULL, 0);
    const char *reason = strerror(errno);
    frame_write(STDOUT_FILENO, "error", 0, reason, strlen(reason));
    return 1;
}
