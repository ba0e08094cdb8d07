/* Follows the covered path once the mount is in place: a client may create it, or a driver make it anew. */
#include "backend_linux.h"

#include <fcntl.h>
#include <sys/syscall.h>

#include "../base/system.h"

enum { CLONE_TREE = 1, FROM_DESCRIPTOR = 4, TO_DESCRIPTOR = 0x40 };

static atomic_bool is_missing;
static int janitor = -1;
/* A copy of the mount that is attached nowhere, since the mount itself goes when its path does. */
static int spare = -1;

void cover_begin(const char *covered, bool is_of_missing_file, int janitor_socket)
{
    is_missing = is_of_missing_file;
    janitor = janitor_socket;
    spare = (int)syscall(SYS_open_tree, AT_FDCWD, covered, CLONE_TREE | O_CLOEXEC | AT_SYMLINK_NOFOLLOW);
}

bool cover_is_of_missing_file(void)
{
    return is_missing;
}

void cover_keep_created_file(void)
{
    is_missing = false;
    write_whole(janitor, "k", 1);
}

bool cover_again(const char *path, int real)
{
    struct stat ours, present;
    int point = open(path, O_PATH | O_CLOEXEC), next = -1;
    bool is_covered = point >= 0 && fstat(point, &present) == 0 && fstat(spare, &ours) == 0;
    if (is_covered && present.st_dev != ours.st_dev) {
        is_covered = syscall(SYS_move_mount, spare, "", point, "", FROM_DESCRIPTOR | TO_DESCRIPTOR) == 0 &&
                     dup3(point, real, O_CLOEXEC) >= 0;
        next = (int)syscall(SYS_open_tree, spare, "", CLONE_TREE | O_CLOEXEC | AT_EMPTY_PATH);
    }
    int error = errno;
    if (next >= 0) {
        close(spare);
        spare = next;
    }
    close(point);
    errno = error;
    return is_covered;
}
