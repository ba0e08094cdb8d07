#include "namespace.h"

#include <dirent.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/syscall.h>

#define LINKS "/dev/.links"
#define MACHINE_DEVICES "/dev/.machine"
#define SHARED_MEMORY "/dev/shm"
#define MAX_SHARED_FOLDERS 64
#define PLACE_BYTES (PATH_MAX + 32)

static const char ALLOW_NAMESPACES[] =
    "Use a Linux guest (qnx-workbench target create try --os linux), or run as root. A container needs "
    "--cap-add SYS_ADMIN. Or allow user namespaces on the whole machine: sysctl "
    "kernel.unprivileged_userns_clone=1 on Debian, kernel.apparmor_restrict_unprivileged_userns=0 on Ubuntu.";

char namespace_problem[PATH_MAX + 500];
bool has_namespace, serves_others;
static bool has_own_devices;
/* The folders that hold our links. A shared lock on each tells other worlds so. */
static struct {
    int fd;
    dev_t device;
    ino_t inode;
} folders[MAX_SHARED_FOLDERS];
static size_t folder_count;

static int cannot(const char *doing, const char *what, const char *cure)
{
    int error = errno;
    snprintf(namespace_problem, sizeof namespace_problem, "resmgr_attach cannot %s %.*s: %s. %s", doing,
             PATH_MAX, what, strerror(error), cure);
    return -error;
}

static bool write_own(const char *file, const char *format, unsigned id)
{
    int fd = open(file, O_WRONLY | O_CLOEXEC);
    bool written = fd >= 0 && dprintf(fd, format, id, id) > 0;
    if (fd >= 0)
        close(fd);
    return written;
}

static void copy_entry(int from, const char *folder, const char *name)
{
    char source[PLACE_BYTES], copy[PLACE_BYTES], link[PATH_MAX] = "";
    snprintf(source, sizeof source, "/proc/self/fd/%d/%s", from, name);
    snprintf(copy, sizeof copy, "%s/%s", folder, name);
    /* None of this asks for the file's status, which the broker itself may have to supply. */
    int directory = openat(from, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (readlink(source, link, sizeof link - 1) > 0
            ? symlink(link, copy) < 0
            : (directory >= 0 ? mkdir(copy, 0755) : mknod(copy, S_IFREG, 0)) < 0)
        cannot("copy", copy, "");
    else if (!*link)
        mount(source, copy, NULL, MS_BIND | MS_REC, NULL);
    if (directory >= 0)
        close(directory);
}

static bool is_dot(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

/* Mounts a folder at `place` that has the same entries as `original`, and to which we can add. */
static bool copy_folder(const char *original, const char *place)
{
    DIR *entries = opendir(original);
    bool mounted = entries && mount("world", original, "tmpfs", 0, "mode=755,size=16m") == 0;
    for (struct dirent *entry; mounted && (entry = readdir(entries));)
        if (!is_dot(entry->d_name))
            copy_entry(dirfd(entries), place, entry->d_name);
    if (entries)
        closedir(entries);
    return mounted;
}

/* A user who cannot write in the root folder has nothing to lose there. It must happen before a program
 * starts, whose files would otherwise get other names. */
static void copy_root(void)
{
    /* A mount over the root is reached only through "..". */
    if (copy_folder("/", "/..") && chdir("/..") == 0 && syscall(SYS_pivot_root, ".", ".") == 0)
        umount2(".", MNT_DETACH);
    if (chdir("/") < 0)
        cannot("enter", "/", "");
}

/* Gives the world shared memory and named semaphores of its own. Folders and programs that are there stay. */
static void cover_shared_memory(void)
{
    DIR *entries = opendir(SHARED_MEMORY);
    bool mounted = entries && mount("world", SHARED_MEMORY, "tmpfs", MS_NOSUID | MS_NODEV, "mode=1777") == 0;
    for (struct dirent *entry; mounted && (entry = readdir(entries));)
        if (!is_dot(entry->d_name) && faccessat(dirfd(entries), entry->d_name, X_OK, 0) == 0)
            copy_entry(dirfd(entries), SHARED_MEMORY, entry->d_name);
    if (entries)
        closedir(entries);
}

/* The kernel looks for a terminal's folder beside the /dev/ptmx that is opened, so a bound one is no use. */
static bool copy_devices(void)
{
    char original[32];
    int machine = open("/dev", O_PATH | O_CLOEXEC);
    snprintf(original, sizeof original, "/proc/self/fd/%d", machine);
    bool copied = copy_folder("/dev", "/dev");
    /* The copy is mounted on the original, so a bind of that brings the copy along, on top. */
    if (copied && mkdir(MACHINE_DEVICES, 0755) == 0 &&
        mount(original, MACHINE_DEVICES, NULL, MS_BIND | MS_REC, NULL) == 0 &&
        umount2(MACHINE_DEVICES, MNT_DETACH) == 0 && umount2("/dev/ptmx", MNT_DETACH | UMOUNT_NOFOLLOW) == 0)
        copied = unlink("/dev/ptmx") == 0 && symlink(MACHINE_DEVICES "/ptmx", "/dev/ptmx") == 0;
    close(machine);
    if (copied)
        cover_shared_memory();
    if (copied && symlink("shm", "/dev/shmem") < 0 && errno != EEXIST)
        return false;
    /* Shared, so that the fault shim's namespace gets what is attached later. */
    return copied && mount(NULL, "/dev", NULL, MS_SHARED, NULL) == 0;
}

void namespace_enter(void)
{
    unsigned uid = geteuid(), gid = getegid();
    has_namespace = unshare(CLONE_NEWNS) == 0;
    serves_others = has_namespace;
    if (!has_namespace)
        has_namespace = unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
                        write_own("/proc/self/setgroups", "deny", 0) &&
                        write_own("/proc/self/uid_map", "%u %u 1", uid) &&
                        write_own("/proc/self/gid_map", "%u %u 1", gid);
    has_namespace = has_namespace && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
    if (has_namespace && access("/", W_OK) < 0)
        copy_root();
    has_own_devices = has_namespace = has_namespace && copy_devices();
    /* Message queues are then the world's own, and so is their limit, which only root may raise. */
    if (has_namespace && unshare(CLONE_NEWIPC) == 0)
        write_own("/proc/sys/fs/mqueue/msg_max", "%u", QUEUE_LENGTH);
    if (!has_namespace)
        cannot("make", "a private mount namespace", ALLOW_NAMESPACES);
}

static void make_folders_for(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(path, 0755);
    }
}

int namespace_mount(const char *path)
{
    char place[PLACE_BYTES], options[160];
    if (!has_own_devices)
        return -EPERM;
    int fuse = open("/dev/fuse", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fuse < 0)
        return cannot("open", "/dev/fuse",
                      errno == EACCES
                          ? "Have root run: chmod 666 /dev/fuse."
                          : "Have root run: modprobe fuse. A container needs --device /dev/fuse.");
    snprintf(place, sizeof place, MOUNTS "%s", path);
    snprintf(options, sizeof options, "fd=%d,rootmode=100000,user_id=%u,group_id=%u,max_read=%d%s", fuse,
             geteuid(), getegid(), MAX_TRANSFER, serves_others ? ",allow_other" : "");
    make_folders_for(place);
    int result = mknod(place, S_IFREG, 0) < 0
                     ? cannot("create", path, "On Linux, an attached path cannot lie below another.")
                 : mount("world", place, "fuse", MS_NOSUID | MS_NODEV, options) < 0
                     ? cannot("mount FUSE for", path, ALLOW_NAMESPACES)
                     : fuse;
    if (result < 0)
        close(fuse);
    return result;
}

static void hold_folder(const char *folder)
{
    struct stat status;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    bool is_new = fd >= 0 && fstat(fd, &status) == 0 && folder_count < MAX_SHARED_FOLDERS;
    for (size_t i = 0; is_new && i < folder_count; i++)
        is_new = folders[i].device != status.st_dev || folders[i].inode != status.st_ino;
    if (!is_new) {
        close(fd);
        return;
    }
    /* Another world holds it alone only while it removes links. */
    for (int tries = 0; flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK && tries < 200; tries++)
        usleep(1000);
    folders[folder_count].fd = fd;
    folders[folder_count].device = status.st_dev;
    folders[folder_count++].inode = status.st_ino;
}

static bool is_ours(int folder, const char *name)
{
    char link[sizeof LINKS] = "";
    return readlinkat(folder, name, link, sizeof link - 1) > 0 && strcmp(link, LINKS) == 0;
}

/* `part` is missing, or is another world's link. Its last slash is at `slash`. */
static int link_part(char *part, size_t slash, uid_t user)
{
    char folder[PATH_MAX], target[PLACE_BYTES];
    snprintf(folder, sizeof folder, "%.*s", (int)(slash ? slash : 1), part);
    snprintf(target, sizeof target, LINKS "%s", part);
    hold_folder(folder);
    if (is_ours(AT_FDCWD, part))
        return 0;
    bool for_another = user != geteuid() && strcmp(folder, "/dev") != 0;
    if (for_another)
        setfsuid(user);
    int result = symlink(target, part) == 0 || (errno == EEXIST && is_ours(AT_FDCWD, part)) ? 0 : -errno;
    if (for_another)
        setfsuid(geteuid());
    if ((result == -EACCES || result == -EROFS) && !for_another && slash && copy_folder(folder, folder))
        result = symlink(target, part) == 0 ? 0 : -errno;
    errno = -result;
    return result ? cannot("create", part, "Attach a path below /dev.") : 0;
}

int namespace_publish(const char *path, uid_t user)
{
    char place[PLACE_BYTES], link[PLACE_BYTES], part[PATH_MAX], byte;
    snprintf(place, sizeof place, MOUNTS "%s", path);
    snprintf(link, sizeof link, LINKS "%s", path);
    make_folders_for(link);
    if (symlink(place, link) < 0 && errno != EEXIST)
        return cannot("create", path, "On Linux, an attached path cannot lie below another.");
    for (size_t slash = 0, end; path[slash]; slash = end) {
        end = slash + 1 + strcspn(path + slash + 1, "/");
        snprintf(part, sizeof part, "%.*s", (int)end, path);
        if (is_ours(AT_FDCWD, part) || (readlink(part, &byte, 1) < 0 && errno != EINVAL))
            return link_part(part, slash, user);
    }
    /* The machine has that file, and the world gets the driver in its place. */
    int point = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    snprintf(link, sizeof link, "/proc/self/fd/%d", point);
    errno = EPERM;
    int result = user == geteuid() && mount(place, link, NULL, MS_BIND, NULL) == 0
                     ? 0 : cannot("cover", path, "Attach a path that this machine does not have.");
    close(point);
    return result;
}

void namespace_show_name(const char *name, bool is_attached)
{
    char place[PLACE_BYTES];
    if (!has_own_devices)
        return;
    snprintf(place, sizeof place, "/dev/name/%s", name);
    make_folders_for(place);
    if (is_attached)
        mknod(place, S_IFREG, 0);
    else
        unlink(place);
}

void namespace_leave(void)
{
    for (size_t i = 0; i < folder_count; i++) {
        /* Of two worlds that end together, one then gets the lock. */
        flock(folders[i].fd, LOCK_UN);
        DIR *entries = flock(folders[i].fd, LOCK_EX | LOCK_NB) == 0 ? fdopendir(folders[i].fd) : NULL;
        for (struct dirent *entry; entries && (entry = readdir(entries));)
            if (is_ours(dirfd(entries), entry->d_name))
                unlinkat(dirfd(entries), entry->d_name, 0);
        if (entries)
            closedir(entries);
    }
}
