#include "backend_linux.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/socket.h>

#include "../base/system.h"

static char covered[PATH_MAX];
static bool made_placeholder;
static bool is_missing;
static int janitor = -1;

static _Noreturn void cannot(const char *doing, const char *what, const char *cure)
{
    shim_die(STATUS_CANNOT_ATTACH, "cannot %s %s: %s. %s", doing, what, strerror(errno), cure);
}

static const char ALLOW_NAMESPACES[] =
    "Use a Linux guest (qnx-workbench target create try --os linux), or run as root. A container needs "
    "--cap-add SYS_ADMIN. Or allow user namespaces on the whole machine: sysctl "
    "kernel.unprivileged_userns_clone=1 on Debian, kernel.apparmor_restrict_unprivileged_userns=0 on Ubuntu.";

static void write_own(const char *file, const char *format, unsigned id)
{
    char text[64];
    int length = snprintf(text, sizeof text, format, id, id), fd = open(file, O_WRONLY | O_CLOEXEC);
    if (fd < 0 || !write_whole(fd, text, (size_t)length))
        cannot("write", file, ALLOW_NAMESPACES);
    close(fd);
}

/* Returns whether that took a user namespace. */
static bool enter_new_namespace(void)
{
    unsigned uid = geteuid(), gid = getegid();
    bool unprivileged = unshare(CLONE_NEWNS) < 0;
    if (unprivileged) {
        if (unshare(CLONE_NEWUSER | CLONE_NEWNS) < 0)
            cannot("make", "a private mount namespace", ALLOW_NAMESPACES);
        write_own("/proc/self/setgroups", "deny", 0);
        write_own("/proc/self/uid_map", "%u %u 1", uid);
        write_own("/proc/self/gid_map", "%u %u 1", gid);
    }
    if (mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        cannot("keep", "mounts private", ALLOW_NAMESPACES);
    return unprivileged;
}

static bool enter_namespace_of(const char *name)
{
    char users[64], mounts[64], directory[PATH_MAX];
    pid_t pid = control_pid_of(name);
    snprintf(users, sizeof users, "/proc/%d/ns/user", pid);
    snprintf(mounts, sizeof mounts, "/proc/%d/ns/mnt", pid);
    int user_fd = open(users, O_RDONLY | O_CLOEXEC), mount_fd = open(mounts, O_RDONLY | O_CLOEXEC);
    bool has_directory = getcwd(directory, sizeof directory);
    /* This fails where the shim needed no user namespace of its own. */
    bool unprivileged = setns(user_fd, CLONE_NEWUSER) == 0;
    if (setns(mount_fd, CLONE_NEWNS) < 0)
        cannot("join the shim", name, "Run as the user who started it.");
    if (has_directory && chdir(directory) < 0)
        cannot("return to", directory, "Start from another directory.");
    close(user_fd);
    close(mount_fd);
    return unprivileged;
}

void backend_join(const char *name)
{
    enter_namespace_of(name);
}

static void copy_entry(int from, const char *directory, const char *name)
{
    char source[PATH_MAX], copy[PATH_MAX], link[PATH_MAX] = "";
    struct stat status;
    snprintf(source, sizeof source, "/proc/self/fd/%d/%s", from, name);
    if (snprintf(copy, sizeof copy, "%s/%s", directory, name) >= PATH_MAX || lstat(source, &status) < 0)
        return;
    if (S_ISLNK(status.st_mode)) {
        if (readlink(source, link, sizeof link - 1) > 0 && symlink(link, copy) < 0)
            cannot("copy", copy, "Make the path exist, as an empty file.");
    } else if ((S_ISDIR(status.st_mode) ? mkdir(copy, 0755) : mknod(copy, S_IFREG, 0)) == 0) {
        mount(source, copy, NULL, MS_BIND | MS_REC, NULL);
    }
}

/* The kernel looks for a terminal's folder beside the ptmx that is opened, so a bound /dev/ptmx is no use.
 * The machine's own /dev stays in reach, and /dev/ptmx leads into it. */
static void mend_terminals(int original)
{
    char source[64];
    snprintf(source, sizeof source, "/proc/self/fd/%d", original);
    /* The copy is mounted on the original, so a bind of that brings the copy along, on top. */
    if (umount2("/dev/ptmx", MNT_DETACH | UMOUNT_NOFOLLOW) == 0 &&
        (mkdir("/dev/.real", 0755) < 0 || mount(source, "/dev/.real", NULL, MS_BIND | MS_REC, NULL) < 0 ||
         umount2("/dev/.real", MNT_DETACH) < 0 || unlink("/dev/ptmx") < 0 ||
         symlink(".real/ptmx", "/dev/ptmx") < 0))
        cannot("keep", "/dev/ptmx", "Make the path exist, as an empty file.");
}

/* Covers a directory with a private one that has the same entries, so that we can add to it. */
static void shadow_directory(const char *directory)
{
    DIR *original = opendir(directory);
    if (!original || mount("shim", directory, "tmpfs", 0, "mode=755") < 0)
        cannot("add to", directory, "Make the path exist, as an empty file.");
    for (struct dirent *entry; (entry = readdir(original));)
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            copy_entry(dirfd(original), directory, entry->d_name);
    if (strcmp(directory, "/dev") == 0)
        mend_terminals(dirfd(original));
    closedir(original);
}

/* A stopped driver takes its path with it, and a mount needs something to cover. */
static void make_mount_point(void)
{
    char parent[PATH_MAX];
    size_t existing = strlen(covered);
    do {
        while (covered[--existing] != '/')
            continue;
        snprintf(parent, sizeof parent, "%.*s", (int)(existing ? existing : 1), covered);
    } while (access(parent, F_OK) < 0 && existing > 0);
    /* Programs write their own files beside a path in /tmp, and those must not vanish with a shadow. */
    bool beside_files = !strchr(covered + existing + 1, '/') && strncmp(covered, "/dev/", 5) != 0;
    if (beside_files && access(parent, W_OK) == 0) {
        if (mknod(covered, S_IFREG, 0) < 0)
            cannot("create", covered, "Choose another path.");
        made_placeholder = true;
        return;
    }
    errno = ENOENT;
    if (existing == 0 || (strncmp(covered, "/dev/", 5) != 0 && access(parent, W_OK) == 0))
        cannot("create", covered, "Create its directory first.");
    shadow_directory(parent);
    for (char *slash = covered + existing; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(covered, 0755);
    }
    if (mknod(covered, S_IFREG, 0) < 0)
        cannot("create", covered, "Choose another path.");
}

/* A driver that has started meanwhile may have replaced the placeholder, or written into it. While `point` is
 * open, no other file can have its number. */
static bool is_untouched_placeholder(int point)
{
    struct stat made, present;
    return made_placeholder && fstat(point, &made) == 0 && made.st_size == 0 &&
           lstat(covered, &present) == 0 && present.st_dev == made.st_dev && present.st_ino == made.st_ino;
}

/* A process that cleans up however the shim ends, so that programs which outlive it see the driver again.
 * `point_path` leads to the file that was covered, whatever has its name by then. */
static void start_janitor(int point, const char *point_path, int ends[2])
{
    char byte;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        cannot("make", "a socket", "Close some files.");
    pid_t child = fork();
    if (child < 0)
        cannot("start", "a process", "End some processes.");
    if (child > 0) {
        close(ends[1]);
        return;
    }
    setsid();
    for (int fd = 0; fd < ends[1]; fd++)
        if (fd != point)
            close(fd);
    bool is_mounted = false;
    while (read(ends[1], &byte, 1) > 0) {
        is_mounted = true;
        made_placeholder &= byte != 'k';
    }
    if (is_mounted)
        umount2(point_path, MNT_DETACH);
    if (is_untouched_placeholder(point))
        unlink(covered);
    _exit(0);
}

/* Only among ordinary files. A missing device means that its driver is not running. */
static bool may_be_created(const struct attachment *attachment)
{
    struct stat status;
    char parent[PATH_MAX];
    const char *path = attachment->path;
    snprintf(parent, sizeof parent, "%.*s/", (int)(strrchr(path, '/') - path), path);
    bool may = attachment->may_be_missing && lstat(path, &status) < 0 && access(parent, W_OK) == 0 &&
               strncmp(path, "/dev/", 5) != 0;
    errno = ENOENT;
    return may;
}

static int find_mount_point(const struct attachment *attachment)
{
    struct stat status;
    /* A replay covers a symbolic link itself, which may lead nowhere. */
    is_missing = !attachment->replayed && may_be_created(attachment);
    if (attachment->replayed || is_missing)
        snprintf(covered, sizeof covered, "%s", attachment->path);
    else if (!realpath(attachment->path, covered))
        cannot("find", attachment->path, "Start its driver first, or replay a trace.");
    if (lstat(covered, &status) < 0)
        make_mount_point();
    else if (S_ISDIR(status.st_mode) || S_ISSOCK(status.st_mode))
        shim_die(STATUS_CANNOT_ATTACH, "%s is a directory or a socket. Name a device, a FIFO or a file.",
                 covered);
    int point = open(covered, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (point < 0)
        cannot("reach", covered, "Check its directory's permissions.");
    return point;
}

struct mounted namespace_mount(const struct attachment *attachment)
{
    char point_path[64], options[160];
    int ends[2];
    bool unprivileged = attachment->beside ? enter_namespace_of(attachment->beside) : enter_new_namespace();
    int point = find_mount_point(attachment);
    snprintf(point_path, sizeof point_path, "/proc/self/fd/%d", point);
    start_janitor(point, point_path, ends);
    janitor = ends[0];
    /* Only now, since clients are released when the last holder of this descriptor has gone. */
    int fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    if (fuse < 0)
        cannot("open", "/dev/fuse",
               errno == EACCES ? "Have root run: chmod 666 /dev/fuse."
                               : "Have root run: modprobe fuse. A container needs --device /dev/fuse.");
    snprintf(options, sizeof options, "fd=%d,rootmode=100000,user_id=%u,group_id=%u,max_read=%zu%s", fuse,
             geteuid(), getegid(), MIB, unprivileged ? "" : ",allow_other");
    if (mount("shim", point_path, "fuse", MS_NOSUID | MS_NODEV, options) < 0)
        cannot("mount FUSE over", covered, ALLOW_NAMESPACES);
    write_whole(janitor, "m", 1);
    cover_begin(covered, is_missing, janitor);
    return (struct mounted){
        .fuse = fuse, .real = attachment->replayed ? -1 : point, .serves_others = !unprivileged};
}

void namespace_unmount(void)
{
    struct timeval patience = {.tv_sec = 2};
    char byte;
    setsockopt(janitor, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    shutdown(janitor, SHUT_WR);
    while (read(janitor, &byte, 1) > 0)
        continue;
}
