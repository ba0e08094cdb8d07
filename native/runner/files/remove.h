/* Removes a tree of files, and nothing that a link or a mount in it leads to. */
#ifndef RUNNER_REMOVE_H
#define RUNNER_REMOVE_H

#include "../base/portable.h"

/* Calls `visit` with the path of each entry, which `visit` then owns. */
void for_each_entry(const char *directory, void (*visit)(char *path, void *context), void *context);
/* Leaves whatever is not on the mount that holds `parent`, and the directories that lead to it. */
void remove_tree(const char *parent, const char *path);

#endif
