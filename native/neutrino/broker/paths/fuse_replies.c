/* What the broker writes to Linux about an attached path. */
#include "fuse.h"

#include "namespace.h"

enum { LAST_ERRNO = 511 };
#define BEYOND_ANY_WRITE (UINT64_C(1) << 40)

struct link requests = EMPTY_LIST(requests), open_files = EMPTY_LIST(open_files);

struct open_file *open_file_find(int64_t number)
{
    EACH(struct open_file, file, &open_files)
        if (file->number == number)
            return file;
    return NULL;
}

static void write_to_linux(const struct mount *mount, struct wire_reply header, iov_t head, iov_t data)
{
    header.length = (uint32_t)(sizeof header + head.iov_len + data.iov_len);
    /* It fails only if the request is no longer wanted. */
    if (writev(mount->source.fd, (iov_t[]){{&header, sizeof header}, head, data}, 3) < 0)
        errno = 0;
}

void fuse_reply(const struct mount *mount, uint64_t unique, int error, const void *head, size_t head_size,
                const void *data, size_t size)
{
    struct wire_reply header = {.error = error < 0 || error > LAST_ERRNO ? -EIO : -error, .unique = unique};
    write_to_linux(mount, header, (iov_t){(void *)head, error ? 0 : head_size},
                   (iov_t){(void *)data, error ? 0 : size});
}

/* Linux lets two writes wait at once only within the length of the file. Storing a byte far out raises it,
 * and makes Linux keep that length over the one in the reply that follows. stat() still shows the reply's. */
void fuse_allow_parallel_writes(struct mount *mount)
{
    uint64_t stored[3] = {1, BEYOND_ANY_WRITE + ++mount->lengths_told, 1};
    write_to_linux(mount, (struct wire_reply){.error = NOTICE_OF_DATA}, (iov_t){stored, sizeof stored},
                   (iov_t){"", 1});
}

void fuse_reply_attributes(struct mount *mount, uint64_t unique, const struct stat *status)
{
    if (!S_ISREG(status->st_mode) && !S_ISBLK(status->st_mode))
        fuse_allow_parallel_writes(mount);
    /* Linux would open a device itself, so the file has to be a regular one. */
    struct wire_attributes attributes = {
        .inode = 1,
        .size = (uint64_t)max(status->st_size, 0),
        .atime = (uint64_t)status->st_atime,
        .mtime = (uint64_t)status->st_mtime,
        .ctime = (uint64_t)status->st_ctime,
        .mode = S_IFREG | (status->st_mode & 0777),
        .links = 1,
        /* A user namespace knows only its own user, and refuses writes to a file of any other. */
        .uid = serves_others ? status->st_uid : geteuid(),
        .gid = serves_others ? status->st_gid : getegid(),
        .block_size = 4096,
    };
    fuse_reply(mount, unique, EOK, &attributes, sizeof attributes, NULL, 0);
}

void fuse_wake_poll(int open_number)
{
    struct open_file *file = open_file_find(open_number);
    if (file)
        write_to_linux(file->mount, (struct wire_reply){.error = NOTICE_OF_POLL},
                       (iov_t){&file->poll_handle, sizeof file->poll_handle}, (iov_t){0});
}
