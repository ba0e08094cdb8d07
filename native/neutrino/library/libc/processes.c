/* Starting processes. */
#include "../library.h"

#include <process.h>
#include <spawn.h>
#include <stdarg.h>

#define MAX_LISTED_ARGUMENTS 256
#define MAX_MAPPED_DESCRIPTORS 64
/* Where mapped descriptors wait, so that placing one does not replace another. */
#define SPARE_DESCRIPTORS 200

int neutrino_posix_spawn(pid_t *pid, const char *path, const posix_spawn_file_actions_t *actions,
                         const posix_spawnattr_t *attributes, char *const argv[], char *const environment[])
{
    return posix_spawn(pid, path, actions, attributes, argv, environment ? environment : environ);
}

int neutrino_posix_spawnp(pid_t *pid, const char *file, const posix_spawn_file_actions_t *actions,
                          const posix_spawnattr_t *attributes, char *const argv[], char *const environment[])
{
    return posix_spawnp(pid, file, actions, attributes, argv, environment ? environment : environ);
}

/* With a map, the child gets those descriptors and no others. */
static void map_descriptors(posix_spawn_file_actions_t *actions, int count, const int map[])
{
    for (int i = 0; i < count; i++)
        if (map[i] != SPAWN_FDCLOSED)
            posix_spawn_file_actions_adddup2(actions, map[i], SPARE_DESCRIPTORS + i);
    for (int i = 0; count > 0 && i < SPARE_DESCRIPTORS + count; i++)
        if (i < count && map[i] != SPAWN_FDCLOSED)
            posix_spawn_file_actions_adddup2(actions, SPARE_DESCRIPTORS + i, i);
        else
            posix_spawn_file_actions_addclose(actions, i);
}

pid_t spawn(const char *path, int fd_count, const int fd_map[], const struct inheritance *inherit,
            char *const argv[], char *const environment[])
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid;
    if (fd_count > MAX_MAPPED_DESCRIPTORS)
        return (pid_t)with_errno(-EMFILE);
    posix_spawn_file_actions_init(&actions);
    map_descriptors(&actions, fd_map ? fd_count : 0, fd_map);
    posix_spawnattr_init(&attributes);
    if (inherit) {
        posix_spawnattr_setflags(
            &attributes, (short)(inherit->flags & (SPAWN_SETGROUP | SPAWN_SETSIGMASK | SPAWN_SETSIGDEF)));
        posix_spawnattr_setpgroup(&attributes, inherit->pgroup);
        posix_spawnattr_setsigmask(&attributes, &inherit->sigmask);
        posix_spawnattr_setsigdefault(&attributes, &inherit->sigdefault);
    }
    bool searches = inherit && inherit->flags & SPAWN_SEARCH_PATH;
    int error = (searches ? neutrino_posix_spawnp : neutrino_posix_spawn)(&pid, path, &actions, &attributes,
                                                                          argv, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return (pid_t)with_errno(error ? -error : pid);
}

pid_t spawnp(const char *file, int fd_count, const int fd_map[], const struct inheritance *inherit,
             char *const argv[], char *const environment[])
{
    struct inheritance searching = inherit ? *inherit : (struct inheritance){0};
    searching.flags |= SPAWN_SEARCH_PATH;
    return spawn(file, fd_count, fd_map, &searching, argv, environment);
}

static void *collect(void *pid)
{
    while (waitpid((pid_t)(intptr_t)pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    return NULL;
}

static int spawn_in_mode(int mode, bool searches, const char *path, char *const argv[],
                         char *const environment[])
{
    int status;
    pthread_t collector;
    if (mode == P_OVERLAY)
        return (searches ? execvpe : execve)(path, argv, environment ? environment : environ);
    pid_t pid = (searches ? spawnp : spawn)(path, 0, NULL, NULL, argv, environment);
    if (pid > 0 && mode == P_NOWAITO && pthread_create(&collector, NULL, collect, (void *)(intptr_t)pid) == 0)
        pthread_detach(collector);
    if (pid < 0 || mode != P_WAIT)
        return pid;
    return waitpid(pid, &status, 0) < 0 ? -1 : status;
}

int spawnve(int mode, const char *path, char *const argv[], char *const environment[])
{
    return spawn_in_mode(mode, false, path, argv, environment);
}

int spawnvpe(int mode, const char *file, char *const argv[], char *const environment[])
{
    return spawn_in_mode(mode, true, file, argv, environment);
}

int spawnv(int mode, const char *path, char *const argv[])
{
    return spawnve(mode, path, argv, NULL);
}

int spawnvp(int mode, const char *file, char *const argv[])
{
    return spawnvpe(mode, file, argv, NULL);
}

static int spawn_listed(int mode, bool searches, const char *path, const char *first, va_list rest)
{
    char *argv[MAX_LISTED_ARGUMENTS] = {(char *)first};
    for (int i = 1; argv[i - 1]; i++) {
        if (i == MAX_LISTED_ARGUMENTS)
            return (int)with_errno(-E2BIG);
        argv[i] = va_arg(rest, char *);
    }
    return spawn_in_mode(mode, searches, path, argv, NULL);
}

#define LISTED_FORM(name, searches)                                                                          \
    int name(int mode, const char *path, const char *first, ...)                                             \
    {                                                                                                        \
        va_list rest;                                                                                        \
        va_start(rest, first);                                                                               \
        int result = spawn_listed(mode, searches, path, first, rest);                                        \
        va_end(rest);                                                                                        \
        return result;                                                                                       \
    }
LISTED_FORM(spawnl, false)
LISTED_FORM(spawnlp, true)
