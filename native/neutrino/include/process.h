#ifndef NEUTRINO_PROCESS_H
#define NEUTRINO_PROCESS_H

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define P_WAIT 0
#define P_NOWAIT 1
#define P_OVERLAY 2
#define P_NOWAITO 3

__BEGIN_NEUTRINO
int spawnl(int mode, const char *path, const char *first, ...);
int spawnlp(int mode, const char *file, const char *first, ...);
int spawnv(int mode, const char *path, char *const argv[]);
int spawnvp(int mode, const char *file, char *const argv[]);
int spawnve(int mode, const char *path, char *const argv[], char *const environment[]);
int spawnvpe(int mode, const char *file, char *const argv[], char *const environment[]);
__END_NEUTRINO

#endif
