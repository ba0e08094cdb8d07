#include "../base/portable.h"

#include <dirent.h>

#include "../base/accounts.h"
#include "../platform/family_qnx.h"
#include "cores_qnx.h"

/* Offsets in a little-endian ELF64 file, whose first segment holds the notes. */
#define ELF_SEGMENTS_AT 32
#define SEGMENT_OFFSET_AT 8
#define NOTE_HEADER_BYTES 12
#define QNT_CORE_INFO 7
#define SESSION_AT 28
#define MAX_NOTES_READ 64

static uint64_t read_number(int fd, uint64_t offset, size_t size)
{
    unsigned char bytes[8] = {0};
    uint64_t number = 0;
    if (pread(fd, bytes, size, (off_t)offset) == (ssize_t)size)
        while (size-- > 0)
            number = number << 8 | bytes[size];
    return number;
}

static uint64_t padded(uint64_t size)
{
    return (size + 3) / 4 * 4;
}

struct core_owner core_owner(const char *path)
{
    char magic[4];
    struct core_owner owner = {0, 0};
    int fd = open(path, O_RDONLY | O_NONBLOCK);
    if (fd != -1 && read_some(fd, magic, 4) == 4 && memcmp(magic, "\177ELF", 4) == 0) {
        uint64_t note = read_number(fd, read_number(fd, ELF_SEGMENTS_AT, 8) + SEGMENT_OFFSET_AT, 8);
        for (int i = 0; i < MAX_NOTES_READ && owner.pid == 0; i++) {
            uint64_t contents = note + NOTE_HEADER_BYTES + padded(read_number(fd, note, 4));
            if (read_number(fd, note + 8, 4) == QNT_CORE_INFO) {
                owner.pid = (pid_t)read_number(fd, contents, 4);
                owner.session = (pid_t)read_number(fd, contents + SESSION_AT, 4);
            }
            note = contents + padded(read_number(fd, note + 4, 4));
        }
    }
    close_descriptor(&fd);
    return owner;
}

bool core_may_be_of(const char *path, pid_t pid)
{
    pid_t found = core_owner(path).pid;
    return found == 0 || found == pid;
}

/* NAME.core.gz or NAME.3.core.gz. */
static bool is_compressed_core_of(const char *file, const char *program)
{
    size_t size = strlen(program);
    if (strncmp(file, program, size) != 0 || file[size] != '.')
        return false;
    const char *rest = file + size + 1;
    size_t digits = strspn(rest, "0123456789");
    if (digits > 0 && rest[digits] == '.')
        rest += digits + 1;
    return strcmp(rest, "core.gz") == 0;
}

static bool is_wanted(const char *path, const char *program, pid_t pid)
{
    struct core_owner owner = core_owner(path);
    /* The host checks the pid of a compressed core. */
    if (owner.pid == 0)
        return pid != 0 && is_compressed_core_of(base_name(path), program);
    return pid != 0 ? owner.pid == pid : family_had(owner.pid, owner.session);
}

static bool search_directory(const char *directory, const char *program, pid_t pid, time_t since, char *path)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return false;
    bool found = false;
    for (struct dirent *entry; !found && (entry = readdir(listing));) {
        struct stat status;
        if (!strstr(entry->d_name, ".core") ||
            snprintf(path, PATH_MAX, "%s/%s", directory, entry->d_name) >= PATH_MAX)
            continue;
        found = lstat(path, &status) == 0 && S_ISREG(status.st_mode) && status.st_mtime >= since &&
                is_wanted(path, program, pid);
    }
    closedir(listing);
    return found;
}

bool core_search(const struct request *request, pid_t pid, time_t since, char path[PATH_MAX])
{
    struct account user;
    const char *home = request->run_as ? NULL : getenv("HOME");
    if (!home)
        home = find_account(request->uid, &user) ? user.home : "/";
    bool found = false;
    for (char **each = request->core_directories; *each && !found; each++) {
        char *directory = **each == '/' ? format_text("%s", *each) : format_text("%s/%s", home, *each);
        found = search_directory(directory, base_name(request->path), pid, since, path);
        free(directory);
    }
    return found;
}

/* The next crash of the same name may have replaced the file, or written over it. */
static bool is_unchanged(const char *path, const struct stat *before)
{
    struct stat now;
    return lstat(path, &now) == 0 && now.st_ino == before->st_ino && now.st_size == before->st_size &&
           now.st_mtime == before->st_mtime;
}

bool core_take(const char *from, const char *to, bool told)
{
    static char chunk[CHUNK_BYTES];
    struct stat original;
    bool is_ours = lstat(from, &original) == 0 && (told || core_owner(from).pid != 0);
    if (is_ours && rename(from, to) == 0) {
        chmod(to, 0600);
        return true;
    }
    /* It may also be on another file system, or in a directory that only dumper may change. */
    int source = open(from, O_RDONLY | O_NOFOLLOW);
    int copy = source == -1 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    ssize_t count = -1;
    while (copy != -1 && (count = read_some(source, chunk, sizeof chunk)) > 0)
        if (!write_all(copy, chunk, (size_t)count))
            break;
    int reason = errno;
    close_descriptor(&source);
    close_descriptor(&copy);
    if (count != 0)
        unlink(to);
    else if (is_ours && is_unchanged(from, &original))
        unlink(from);
    errno = reason;
    return count == 0;
}
