/* The world's mount namespace, in which attached paths appear.
 *
 * /dev is a private copy of the machine's. A path is mounted below MOUNTS, and reached through a symbolic
 * link that is made at its first missing part. Outside the world such a link leads nowhere, so it is harmless
 * in a folder that the machine shares, such as /tmp. The last world that uses a folder removes the links in
 * it. */
#ifndef BROKER_NAMESPACE_H
#define BROKER_NAMESPACE_H

#include "../base.h"

/* native/runner/scan/scan_files_linux.c knows it too. */
#define MOUNTS "/dev/.mounts"
#define MAX_TRANSFER (1 << 20)

/* Why the last of these functions failed, as a sentence with its cure. */
extern char namespace_problem[];
/* Whether there is such a namespace, and whether users other than the broker's can be served in it. */
extern bool has_namespace, serves_others;

void namespace_enter(void);
/* Mounts a FUSE file at MOUNTS + `path`. Returns its descriptor, or minus an errno value. */
int namespace_mount(const char *path);
/* Makes `path` lead there, with the rights of `user`. Returns 0, or minus an errno value. */
int namespace_publish(const char *path, uid_t user);
/* Makes or removes the empty file that stands for a name below /dev/name. */
void namespace_show_name(const char *name, bool is_attached);
void namespace_leave(void);

#endif
