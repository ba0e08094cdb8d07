#include "copies.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "system.h"

void copy_file(const char *path, const char *copy)
{
    static char block[65536];
    struct stat status;
    int from = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (from < 0 || fstat(from, &status) < 0)
        shim_die(STATUS_CANNOT_ATTACH, "cannot read %s: %s.", path, strerror(errno));
    if (!S_ISREG(status.st_mode) || status.st_size > (off_t)MAX_COPIED)
        shim_die(STATUS_CANNOT_ATTACH, "%s is not a file of at most 256 MiB. Use a smaller one.", path);
    int to = open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    ssize_t got = to < 0 ? -1 : 1;
    for (off_t left = status.st_size; left > 0 && got > 0; left -= got)
        if ((got = read(from, block, sizeof block)) > 0 && !write_whole(to, block, (size_t)got))
            got = -1;
    if (got < 0 || (geteuid() == 0 && fchown(to, status.st_uid, status.st_gid) < 0 && errno != EINVAL) ||
        fchmod(to, status.st_mode & 0777) < 0) {
        int error = errno;
        if (to >= 0)
            unlink(copy);
        shim_die(STATUS_CANNOT_ATTACH, "cannot copy %s to %s: %s. Free some space.", path, copy,
                 strerror(error));
    }
    close(from);
    close(to);
}
