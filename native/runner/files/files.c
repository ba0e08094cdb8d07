/* Files to and from the host, checked by their SHA-256. Nothing here needs SFTP. */
#include "../base/portable.h"

#include "../base/frames.h"
#include "../commands.h"
#include "sha256.h"

#define PAGE_BYTES 4096
#define ELF_HEADER_BYTES 64
#define AWAIT_PAUSE_MS 5

static char chunk[4 * CHUNK_BYTES];

static int refuse(const char *name, const char *path, const char *reason)
{
    char *message = format_text("%s: %s", path, reason);
    frame_write(STDOUT_FILENO, name, 0, message, strlen(message));
    free(message);
    return 1;
}

/* Non-blocking, so that a FIFO is refused and not waited for. Says why when it returns -1. */
static int open_regular(const char *path, struct stat *status)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    if (fd == -1) {
        refuse(errno == ENOENT || errno == ENOTDIR ? "missing" : "error", path, strerror(errno));
    } else if (fstat(fd, status) == -1 || !S_ISREG(status->st_mode)) {
        refuse("error", path, "not a regular file");
        close_descriptor(&fd);
    }
    return fd;
}

/* Hashes the rest of `fd`, and copies it to `copy` unless that is -1. */
static bool digest_stream(int fd, int copy, char digest[SHA256_TEXT_BYTES])
{
    struct sha256 hash;
    sha256_init(&hash);
    ssize_t count;
    while ((count = read_some(fd, chunk, sizeof chunk)) > 0) {
        sha256_update(&hash, chunk, (size_t)count);
        if (copy != -1 && !write_all(copy, chunk, (size_t)count))
            return false;
    }
    sha256_finish(&hash, digest);
    return count == 0;
}

static bool is_stored(const char *path, const char *expected)
{
    char digest[SHA256_TEXT_BYTES];
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    bool same = fd != -1 && digest_stream(fd, -1, digest) && strcmp(digest, expected) == 0;
    close_descriptor(&fd);
    return same;
}

/* Why the file could not be stored, or NULL. QNX cannot overwrite a running program, but can rename over it.
 */
static const char *receive(const char *path, const char *temporary, mode_t mode, const char *expected)
{
    char digest[SHA256_TEXT_BYTES];
    int fd = make_parents(path, 0755) ? open(temporary, O_WRONLY | O_CREAT | O_TRUNC, mode) : -1;
    if (fd == -1)
        return strerror(errno);
    frame_write(STDOUT_FILENO, "send", 0, NULL, 0);
    if (!digest_stream(STDIN_FILENO, fd, digest) || close(fd) == -1)
        return strerror(errno);
    if (strcmp(digest, expected) != 0)
        return "what arrived is not what was announced";
    return rename(temporary, path) == 0 ? NULL : strerror(errno);
}

int put_command(char **words)
{
    const char *path = words[0], *expected = words[2], *problem = NULL;
    /* The scratch directory is what keeps these private; a program run as another user must read them. */
    umask(022);
    if (!is_stored(path, expected)) {
        char *temporary = format_text("%s.%ld.part", path, (long)getpid());
        problem = receive(path, temporary, (mode_t)strtol(words[1], NULL, 8), expected);
        unlink(temporary);
        free(temporary);
    }
    return problem ? refuse("error", path, problem) : !frame_write(STDOUT_FILENO, "stored", 0, NULL, 0);
}

int describe_command(char **words)
{
    char real[PATH_MAX], digest[SHA256_TEXT_BYTES];
    unsigned char header[ELF_HEADER_BYTES];
    struct stat status;
    int fd = open_regular(words[0], &status);
    if (fd == -1)
        return 1;
    ssize_t header_size = pread(fd, header, sizeof header, 0);
    if (header_size == -1 || !realpath(words[0], real) || !digest_stream(fd, -1, digest))
        return refuse("error", words[0], strerror(errno));
    struct buffer fields = {0};
    field_add(&fields, "real_path", "%s", real);
    field_add(&fields, "sha256", "%s", digest);
    frame_write(STDOUT_FILENO, "file", status.st_size, buffer_data(&fields), buffer_size(&fields));
    frame_write(STDOUT_FILENO, "header", 0, header, (size_t)header_size);
    buffer_deinit(&fields);
    return 0;
}

/* Gives up when its input ends. */
int await_command(char **words)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (access(words[0], F_OK) == -1)
        if (poll(&input, 1, AWAIT_PAUSE_MS) == 1)
            return 1;
    return !frame_write(STDOUT_FILENO, "exists", 0, NULL, 0);
}

static bool is_zero(const char *data, size_t size)
{
    return data[0] == 0 && memcmp(data, data + 1, size - 1) == 0;
}

/* The digest covers each piece's offset, as a line of text, and its bytes. */
static void send_piece(struct sha256 *hash, long long offset, const char *data, size_t size)
{
    char position[24];
    sha256_update(hash, position, (size_t)snprintf(position, sizeof position, "%lld\n", offset));
    sha256_update(hash, data, size);
    if (!frame_write(STDOUT_FILENO, "piece", offset, data, size))
        _exit(1);
}

static void send_nonzero_pages(struct sha256 *hash, long long offset, size_t size)
{
    size_t first = 0;
    for (size_t at = 0; at < size; at += PAGE_BYTES) {
        if (!is_zero(chunk + at, size - at < PAGE_BYTES ? size - at : PAGE_BYTES))
            continue;
        if (first < at)
            send_piece(hash, offset + (long long)first, chunk + first, at - first);
        first = at + PAGE_BYTES;
    }
    if (first < size)
        send_piece(hash, offset + (long long)first, chunk + first, size - first);
}

int pack_command(char **words)
{
    struct stat status;
    greet();
    int fd = open_regular(words[0], &status);
    if (fd == -1)
        return 1;
    if (status.st_size > strtoll(words[1], NULL, 10)) {
        frame_write(STDOUT_FILENO, "too_large", status.st_size, NULL, 0);
        return 1;
    }
    struct sha256 hash;
    sha256_init(&hash);
    for (long long offset = 0; offset < status.st_size;) {
        long long left = status.st_size - offset;
        ssize_t count = read_some(fd, chunk, left < (long long)sizeof chunk ? (size_t)left : sizeof chunk);
        if (count <= 0)
            return refuse("error", words[0], count == 0 ? "it shrank while it was read" : strerror(errno));
        send_nonzero_pages(&hash, offset, (size_t)count);
        offset += count;
    }
    char digest[SHA256_TEXT_BYTES];
    sha256_finish(&hash, digest);
    return !frame_write(STDOUT_FILENO, "packed", status.st_size, digest, strlen(digest));
}
