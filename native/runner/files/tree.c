/* Brings a tree of files up to date with the host's, and keeps it from being pruned until its input ends.
 *
 * In:  tree (fields `folder`, `file`, `gone`, `exact`, `link`, `uid`, `gid`), then each lacking file's bytes.
 * Out: lacks (the numbers of those files), then stored; or else error.
 * A file is dated by its digest, so one stat tells whether the host or a program has changed it. */
#include "../base/portable.h"

#include <grp.h>
#include <utime.h>

#include "../commands.h"
#include "../platform/platform.h"
#include "../runs/spool.h"
#include "remove.h"
#include "sha256.h"

#define ROOT "root"

struct file {
    long long date, size;
    unsigned mode;
    char digest[SHA256_TEXT_BYTES];
    const char *path;
    bool lacks;
};

/* Both lists are sorted by path, and each path begins with "./". */
struct tree {
    char **folders;
    struct file *files;
    size_t folder_count, file_count;
};

static _Noreturn void fail(const char *path, const char *reason)
{
    char *message = format_text("%s: %s", path + (path[0] == '.'), reason);
    frame_write(STDOUT_FILENO, "error", 0, message, strlen(message));
    _exit(1);
}

static void tree_init(struct tree *tree, const struct frame *order)
{
    char **lines = field_list(order, "file");
    *tree = (struct tree){.folders = field_list(order, "folder")};
    while (tree->folders[tree->folder_count])
        tree->folder_count++;
    while (lines[tree->file_count])
        tree->file_count++;
    tree->files = resize(NULL, (tree->file_count + 1) * sizeof *tree->files);
    for (size_t i = 0; i < tree->file_count; i++) {
        struct file *file = &tree->files[i];
        int at = 0;
        if (sscanf(lines[i], "%lld %lld %o %64s %n", &file->date, &file->size, &file->mode, file->digest,
                   &at) != 4)
            die("the tree has a damaged line");
        file->path = lines[i] + at;
    }
    free(lines);
}

static void tree_deinit(struct tree *tree)
{
    free(tree->folders);
    free(tree->files);
}

static int compare_with_folder(const void *path, const void *folder)
{
    return strcmp(path, *(char *const *)folder);
}

static int compare_with_file(const void *path, const void *file)
{
    return strcmp(path, ((const struct file *)file)->path);
}

static void remove_unlisted(char *path, void *context)
{
    const struct tree *tree = context;
    struct stat status;
    bool is_known = lstat(path, &status) == 0;
    if (is_known && S_ISDIR(status.st_mode)) {
        chmod(path, 0755); /* A test may have closed it. */
        if (!bsearch(path, tree->folders, tree->folder_count, sizeof *tree->folders, compare_with_folder))
            remove_tree(".", path);
        else if (platform_mount_of(path) == platform_mount_of("."))
            for_each_entry(path, remove_unlisted, context);
    } else if (!is_known || !S_ISREG(status.st_mode) ||
               !bsearch(path, tree->files, tree->file_count, sizeof *tree->files, compare_with_file)) {
        unlink(path);
    }
    free(path);
}

static void report_lacking(struct tree *tree)
{
    struct buffer fields = {0};
    for (size_t i = 0; i < tree->file_count; i++) {
        struct file *file = &tree->files[i];
        struct stat status;
        file->lacks = lstat(file->path, &status) == -1 || status.st_mtime != file->date ||
                      status.st_size != file->size || (status.st_mode & 0777) != file->mode;
        if (file->lacks)
            field_add(&fields, "file", "%zu", i);
    }
    frame_write(STDOUT_FILENO, "lacks", 0, buffer_data(&fields), buffer_size(&fields));
    buffer_deinit(&fields);
}

/* Why the file could not be stored, or NULL. */
static const char *receive(const struct file *file, const char *temporary)
{
    static char chunk[CHUNK_BYTES];
    char digest[SHA256_TEXT_BYTES];
    struct sha256 hash;
    sha256_init(&hash);
    int fd = open(temporary, O_WRONLY | O_CREAT | O_TRUNC, (mode_t)file->mode);
    if (fd == -1)
        return strerror(errno);
    for (long long left = file->size; left > 0;) {
        ssize_t count = read_some(STDIN_FILENO, chunk, left < CHUNK_BYTES ? (size_t)left : sizeof chunk);
        if (count <= 0 || !write_all(fd, chunk, (size_t)count))
            return count == 0 ? "it was cut short" : strerror(errno);
        sha256_update(&hash, chunk, (size_t)count);
        left -= count;
    }
    if (close(fd) == -1)
        return strerror(errno);
    sha256_finish(&hash, digest);
    if (strcmp(digest, file->digest) != 0)
        return "it changed while it was sent";
    utime(temporary, &(struct utimbuf){.actime = (time_t)file->date, .modtime = (time_t)file->date});
    return rename(temporary, file->path) == 0 ? NULL : strerror(errno);
}

static void update(struct tree *tree, bool exact)
{
    if (exact)
        for_each_entry(".", remove_unlisted, tree);
    for (size_t i = 0; i < tree->folder_count; i++)
        if (mkdir(tree->folders[i], 0755) == -1 && errno != EEXIST)
            fail(tree->folders[i], strerror(errno));
    report_lacking(tree);
    char *temporary = format_text("./.%ld.part", (long)getpid());
    for (const struct file *file = tree->files; file < tree->files + tree->file_count; file++) {
        const char *problem = file->lacks ? receive(file, temporary) : NULL;
        if (problem) {
            unlink(temporary);
            fail(file->path, problem);
        }
    }
    free(temporary);
}

/* Programs that run as another user write in the tree, so root must do nothing inside it. */
static void update_as(struct tree *tree, const struct frame *order)
{
    uid_t own_uid = geteuid(), uid = (uid_t)field_number(order, "uid", own_uid);
    gid_t own_gid = getegid(), gid = (gid_t)field_number(order, "gid", own_gid);
    if (uid != own_uid &&
        (chown(".", uid, gid) == -1 || setgroups(1, &gid) == -1 || setegid(gid) == -1 || seteuid(uid) == -1))
        fail("the user of QNX_MCP_RUN_AS", strerror(errno));
    for (char *path = NULL; (path = field_next(order, "gone", path));)
        remove_tree(".", path);
    update(tree, field_number(order, "exact", 0));
    if (uid != own_uid && (seteuid(own_uid) == -1 || setegid(own_gid) == -1))
        fail("the runner's own user", strerror(errno));
}

/* Returns the length of the longest part of `path` that names something. */
static size_t existing_length(const char *path)
{
    char *part = format_text("%s", path), *slash;
    struct stat status;
    while (lstat(part, &status) == -1 && (slash = strrchr(part, '/')))
        *slash = '\0';
    size_t length = strlen(part);
    free(part);
    return length;
}

static void remove_link(const char *link, size_t kept_length)
{
    char *part = format_text("%s", link), *slash;
    unlink(part);
    while ((slash = strrchr(part, '/')) && (size_t)(slash - part) > kept_length) {
        *slash = '\0';
        rmdir(part);
    }
    free(part);
}

/* Whether `link` leads into any tree if `app` is NULL, or else into that one. */
static bool is_link_to_tree(const char *link, const char *app)
{
    char found[PATH_MAX] = {0}, *end = format_text("%s/" ROOT "%s", app ? app : "", link);
    ssize_t start = readlink(link, found, sizeof found - 1) - (ssize_t)strlen(end);
    bool matches = start >= 0 && strcmp(found + start, end) == 0 && strstr(found, "/apps/");
    free(end);
    return matches;
}

/* A program may have the host's path of its data compiled in. If nothing is there, a link leads to ours. */
static void hold(const char *app, const char *link)
{
    if (link && is_link_to_tree(link, NULL))
        unlink(link);
    size_t kept_length = link ? existing_length(link) : 0;
    char *copy = format_text("%s/" ROOT "%s", app, link ? link : "");
    bool is_needed = link && kept_length < strlen(link);
    bool is_linked = is_needed && make_parents(link, 0755) && symlink(copy, link) == 0;
    const char *problem = is_needed && !is_linked ? strerror(errno) : "";
    frame_write(STDOUT_FILENO, "stored", 0, problem, strlen(problem));
    while (read_some(STDIN_FILENO, &(char){0}, 1) > 0)
        continue;
    if (is_linked && is_link_to_tree(link, app))
        remove_link(link, kept_length);
    free(copy);
}

int tree_command(char **words)
{
    struct buffer received = {0};
    struct frame order;
    struct tree tree;
    if (!frame_read(&received, STDIN_FILENO, &order) || !frame_is(&order, "tree"))
        die("the runner expected a tree");
    umask(022);
    char *root = format_text("%s/" ROOT "/", words[0]);
    int claim = make_parents(root, 0755) ? spool_open(words[0], O_RDWR | O_CREAT) : -1;
    if (claim == -1 || chdir(root) == -1)
        fail(words[0], strerror(errno));
    spool_claim(claim, SPOOL_SUPERVISOR);
    utime(words[0], NULL);
    tree_init(&tree, &order);
    update_as(&tree, &order);
    hold(words[0], field_text(&order, "link"));
    tree_deinit(&tree);
    buffer_deinit(&received);
    free(root);
    return 0;
}
