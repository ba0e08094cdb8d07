#include_next <spawn.h>

#ifndef NEUTRINO_SPAWN_H
#define NEUTRINO_SPAWN_H

#include <signal.h>
#include <sys/types.h>

#define SPAWN_SETGROUP POSIX_SPAWN_SETPGROUP
#define SPAWN_SETSIGMASK POSIX_SPAWN_SETSIGMASK
#define SPAWN_SETSIGDEF POSIX_SPAWN_SETSIGDEF
#define SPAWN_SEARCH_PATH 0x00400000
#define SPAWN_NEWPGROUP 0
#define SPAWN_FDCLOSED (-1)
#define SPAWN_NOZOMBIE NEUTRINO_REFUSED_VALUE(SPAWN_NOZOMBIE needs the process manager of QNX)

struct inheritance {
    uint32_t flags;
    pid_t pgroup;
    sigset_t sigmask;
    sigset_t sigdefault;
};

__BEGIN_NEUTRINO
/* On QNX a null environment means the caller's. */
NEUTRINO_REPLACES(posix_spawn);
NEUTRINO_REPLACES(posix_spawnp);
pid_t spawn(const char *path, int fd_count, const int fd_map[], const struct inheritance *inherit,
            char *const argv[], char *const environment[]);
pid_t spawnp(const char *file, int fd_count, const int fd_map[], const struct inheritance *inherit,
             char *const argv[], char *const environment[]);
__END_NEUTRINO

#endif
