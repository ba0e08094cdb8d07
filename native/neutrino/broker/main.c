/* qnx-workbench-broker: runs a command in a world, and starts that world's broker if it has none. */
#include "world.h"

#include <dirent.h>
#include <poll.h>
#include <sys/wait.h>

/* The descriptor that keeps the world alive. The command inherits it. */
#define MEMBER_VARIABLE WORLD_VARIABLE "_MEMBER"
#define PATIENCE_MS 30000
#define MAX_ATTEMPTS 20

static const char USAGE[] =
    "usage: broker WORLD [--after NAME] -- COMMAND...\n"
    "With --after, the command starts once NAME is attached, or never if the input ends.\n";

static _Noreturn void cannot(const char *doing, const char *what)
{
    fprintf(stderr, "cannot %s %s: %s\n", doing, what, strerror(errno));
    exit(127);
}

/* Whoever reads the command's output must not wait for the broker too. */
static void keep_only(int kept)
{
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; descriptors && (entry = readdir(descriptors));) {
        int fd = atoi(entry->d_name);
        if (fd > STDERR_FILENO && fd != kept && fd != dirfd(descriptors))
            close(fd);
    }
    if (descriptors)
        closedir(descriptors);
    int null = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(null, fd);
    close(null);
}

/* The broker is no descendant of the command, which ends all of those. It listens itself, since that makes it
 * the process that a client's socket names. */
static void start_broker(const char *world)
{
    struct sockaddr_un address;
    socklen_t length = world_address(&address, world);
    int listening[2];
    pid_t child = pipe(listening) < 0 ? -1 : fork();
    if (child < 0)
        cannot("start", "the broker");
    if (child == 0) {
        if (setsid() < 0 || fork() != 0)
            _exit(0);
        keep_only(listening[1]);
        int listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
        if (bind(listener, (struct sockaddr *)&address, length) < 0 || listen(listener, 4096) < 0)
            _exit(0);
        close(listening[1]);
        world_serve(listener);
    }
    close(listening[1]);
    waitpid(child, NULL, 0);
    poll(&(struct pollfd){.fd = listening[0], .events = POLLIN}, 1, PATIENCE_MS);
    close(listening[0]);
}

static bool hear(int socket, char *text, size_t size)
{
    ssize_t length = poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, PATIENCE_MS) > 0
                         ? recv(socket, text, size - 1, 0)
                         : -1;
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* A broker may be ending just as we come. */
static int join(const char *world, char *answer, size_t size)
{
    for (int attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        int socket = world_connect(world, "member");
        if (socket < 0)
            start_broker(world);
        else if (hear(socket, answer, size))
            return socket;
        else
            close(socket);
    }
    cannot("reach", "the broker");
}

static void enter_namespace_of(pid_t broker)
{
    char path[64], directory[PATH_MAX];
    bool has_directory = getcwd(directory, sizeof directory);
    snprintf(path, sizeof path, "/proc/%d/ns/user", (int)broker);
    int users = open(path, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d/ns/mnt", (int)broker);
    int mounts = open(path, O_RDONLY | O_CLOEXEC);
    snprintf(path, sizeof path, "/proc/%d/ns/ipc", (int)broker);
    int queues = open(path, O_RDONLY | O_CLOEXEC);
    /* This fails where the broker needed no user namespace of its own. */
    setns(users, CLONE_NEWUSER);
    setns(queues, CLONE_NEWIPC);
    if (setns(mounts, CLONE_NEWNS) < 0)
        cannot("enter", "the world's namespace");
    if (has_directory && chdir(directory) < 0)
        cannot("return to", directory);
}

static void await_name(const char *world, const char *name)
{
    char text[NAME_MAX + 8];
    snprintf(text, sizeof text, "await %s", name);
    struct pollfd watched[] = {{.fd = world_connect(world, text), .events = POLLIN},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    while (watched[0].fd >= 0 && poll(watched, 2, -1) < 0 && errno == EINTR)
        continue;
    if (!watched[0].revents || !hear(watched[0].fd, text, sizeof text))
        exit(1);
}

int main(int argc, char **argv)
{
    char answer[64], secret[64], setting[160];
    struct ucred broker;
    int has_paths = 0, separator = argc > 3 && strcmp(argv[2], "--after") == 0 ? 4 : 2;
    if (argc < separator + 2 || strcmp(argv[separator], "--") != 0 || strlen(argv[1]) > 64 ||
        strchr(argv[1], ':'))
        return fputs(USAGE, stderr), 2;
    int member = join(argv[1], answer, sizeof answer);
    errno = EACCES;
    if (getsockopt(member, SOL_SOCKET, SO_PEERCRED, &broker, &(socklen_t){sizeof broker}) < 0 ||
        broker.uid != geteuid() || sscanf(answer, "%63s %d", secret, &has_paths) != 2)
        cannot("join another user's world", argv[1]);
    if (has_paths)
        enter_namespace_of(broker.pid);
    snprintf(setting, sizeof setting, "%s:%s", argv[1], secret);
    setenv(WORLD_VARIABLE, setting, 1);
    if (separator > 2)
        await_name(argv[1], argv[3]);
    snprintf(setting, sizeof setting, "%d", (int)getpid());
    setenv(COMMAND_VARIABLE, setting, 1);
    snprintf(setting, sizeof setting, "%d", member);
    setenv(MEMBER_VARIABLE, setting, 1);
    fcntl(member, F_SETFD, 0);
    execvp(argv[separator + 1], argv + separator + 1);
    cannot("execute", argv[separator + 1]);
}
