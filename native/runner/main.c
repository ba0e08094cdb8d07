/* qnx-workbench-runner: starts, watches and ends programs on a target for the workbench. */
#include "base/portable.h"

#include "commands.h"
#include "platform/platform.h"

static const struct {
    const char *name;
    int word_count;
    int (*perform)(char **words);
    const char *usage;
} commands[] = {
    {"serve", 0, serve_command, "serve                   carry many commands over one stream"},
    {"run", 0, run_command, "run                     supervise the program that a `start` frame names"},
    {"follow", 2, follow_command, "follow RUN OFFSET       read a run's spool, and pass orders to it"},
    {"release", 1, release_command, "release RUN             let a detached run's directory be pruned"},
    {"remains", 2, remains_command,
     "remains RUN PID         end or list what is left of a run with no result"},
    {"prune", 2, prune_command,
     "prune SCRATCH OWNER     remove old runs and programs, as each run's end does"},
    {"put", 3, put_command, "put FILE MODE SHA256    receive a file, unless it is there"},
    {"tree", 1, tree_command, "tree FOLDER             update a tree of files, and keep it meanwhile"},
    {"list", 1, list_command, "list FOLDER             the dates and sizes of some of the files in it"},
    {"describe", 1, describe_command, "describe FILE           its real path, digest and first bytes"},
    {"await", 1, await_command, "await PATH              wait until it exists"},
    {"pack", 2, pack_command, "pack FILE MAX_BYTES     send a file, leaving out its zeros"},
    {"gather", 3, gather_command, "gather DIR SUFFIX MAX   send every file below it that has the suffix"},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc > 1 && i < COUNT(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0 && argc - 2 == commands[i].word_count) {
            signal(SIGPIPE, SIG_IGN);
            signal(SIGXFSZ, SIG_IGN);
            return commands[i].perform(argv + 2);
        }
    int status = argc > 1 ? platform_command(argc - 1, argv + 1) : -1;
    if (status != -1)
        return status;
    fputs("The workbench uploads and drives this program. Its commands:\n", stderr);
    for (size_t i = 0; i < COUNT(commands); i++)
        fprintf(stderr, "  %s\n", commands[i].usage);
    return 2;
}
