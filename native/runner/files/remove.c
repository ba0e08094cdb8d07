#include "remove.h"

#include <dirent.h>

#include "../platform/platform.h"

#define MAX_TREE_DEPTH 64

struct descent {
    int64_t mount;
    int depth;
};

void for_each_entry(const char *directory, void (*visit)(char *path, void *context), void *context)
{
    DIR *listing = opendir(directory);
    if (!listing)
        return;
    for (struct dirent *entry; (entry = readdir(listing));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            visit(format_text("%s/%s", directory, entry->d_name), context);
    closedir(listing);
}

static bool is_working_directory(const struct stat *expected)
{
    struct stat actual;
    return stat(".", &actual) == 0 && actual.st_ino == expected->st_ino && actual.st_dev == expected->st_dev;
}

/* Works from inside each directory, after checking that it is the one that was listed. A program run as
 * another user owns part of the tree, and could swap a directory for a link while root removes it.
 * The way back is by name, since QNX 8 refuses several calls on a directory's descriptor. */
static void remove_entry(char *path, void *context)
{
    struct descent below = *(struct descent *)context;
    struct stat listed, outside;
    char way_back[PATH_MAX];
    if (platform_mount_of(path) != below.mount) {
        free(path);
        return;
    }
    if (lstat(path, &listed) == 0 && S_ISDIR(listed.st_mode)) {
        if (++below.depth < MAX_TREE_DEPTH && stat(".", &outside) == 0 && getcwd(way_back, sizeof way_back) &&
            chdir(path) == 0) {
            if (is_working_directory(&listed) && platform_mount_of(".") == below.mount)
                for_each_entry(".", remove_entry, &below);
            if (chdir(way_back) == -1 || !is_working_directory(&outside))
                _exit(0);
        }
        rmdir(path);
    } else {
        unlink(path);
    }
    free(path);
}

void remove_tree(const char *parent, const char *path)
{
    struct descent top = {platform_mount_of(parent), 0};
    if (top.mount != -1)
        remove_entry(format_text("%s", path), &top);
}
