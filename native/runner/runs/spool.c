#include "spool.h"

int spool_open(const char *directory, int flags)
{
    char *path = format_text("%s/" SPOOL_FILE, directory);
    int fd = open(path, flags | O_CLOEXEC, 0600);
    int reason = errno;
    free(path);
    errno = reason;
    return fd;
}

static struct flock lock_of(enum spool_role role, short type)
{
    return (struct flock){.l_type = type, .l_whence = SEEK_SET, .l_start = role, .l_len = 1};
}

void spool_claim(int fd, enum spool_role role)
{
    struct flock lock = lock_of(role, F_RDLCK);
    fcntl(fd, F_SETLK, &lock);
}

bool spool_is_claimed(int fd, enum spool_role role)
{
    struct flock lock = lock_of(role, F_WRLCK);
    return fcntl(fd, F_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

bool spool_init(struct spool *spool, const char *directory, bool attached)
{
    *spool = (struct spool){.fd = spool_open(directory, O_RDWR | O_CREAT | O_EXCL), .attached = attached};
    if (spool->fd == -1)
        return false;
    spool_claim(spool->fd, SPOOL_SUPERVISOR);
    return spool_add(spool, "spool", PROTOCOL_VERSION, NULL, 0);
}

void spool_deinit(struct spool *spool)
{
    close_descriptor(&spool->fd);
    buffer_deinit(&spool->unsent);
}

bool spool_add(struct spool *spool, const char *name, long long number, const void *data, size_t size)
{
    if (spool->attached)
        frame_append(&spool->unsent, name, number, data, size);
    bool written = frame_write(spool->fd, name, number, data, size);
    if (written)
        spool->size = lseek(spool->fd, 0, SEEK_CUR);
    else if (ftruncate(spool->fd, spool->size) == 0)
        lseek(spool->fd, spool->size, SEEK_SET);
    return written || spool->attached;
}

void spool_add_fields(struct spool *spool, const char *name, struct buffer *fields)
{
    spool_add(spool, name, 0, buffer_data(fields), buffer_size(fields));
    buffer_deinit(fields);
}

bool spool_has_idle_listener(const struct spool *spool, const char *directory)
{
    if (spool->attached)
        return buffer_size(&spool->unsent) == 0;
    char *path = format_text("%s/" LATEST_FILE, directory);
    bool is_idle = spool_is_claimed(spool->fd, SPOOL_FOLLOWER) && access(path, F_OK) == -1;
    free(path);
    return is_idle;
}

void spool_tell_listener(struct spool *spool, const char *directory, struct buffer *frames)
{
    if (spool->attached) {
        buffer_append(&spool->unsent, buffer_data(frames), buffer_size(frames));
    } else {
        char *path = format_text("%s/" LATEST_FILE, directory), *part = format_text("%s.part", path);
        int fd = open(part, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
        bool written = fd != -1 && write_all(fd, buffer_data(frames), buffer_size(frames));
        close_descriptor(&fd);
        if (!written || rename(part, path) == -1)
            unlink(part);
        free(part);
        free(path);
    }
    buffer_deinit(frames);
}
