#include "options.h"

#include "../base/system.h"

const char USAGE[] = "usage: shim [OPTION]... PATH [-- COMMAND...]\n"
                     "         -f FILE   read rules from a scenario file\n"
                     "         -e RULE   add a rule, such as 'on read nth=3 do errno EIO'\n"
                     "         -T TRACE  record to a file; - is standard output\n"
                     "         -R TRACE  replay a trace in place of the driver\n"
                     "         -D        let the driver answer what the replayed trace does not have\n"
                     "         -H        hold such a request instead\n"
                     "         -g TRACE  after a fault, pass on only the writes and devctls of this trace\n"
                     "         -G TRACE  the same, from the start\n"
                     "         -c        PATH may be missing, for a program to create\n"
                     "         -C FILE   serve FILE, a new copy of PATH, which then stays as it is\n"
                     "         -s COUNT  hold the next request after this many have succeeded\n"
                     "         -S        rules may act on services, through the workbench\n"
                     "         -m MIB    stop recording at this size (256)\n"
                     "         -n NAME   the name for ctl and join (the last part of PATH)\n"
                     "         -j NAME   serve the programs that joined another shim too\n"
                     "         -a        take commands on standard input, and end when it does\n"
                     "       shim ctl NAME [status | pause | resume | clear | add RULE | reload | stop]\n"
                     "       shim join NAME -- COMMAND...\n"
                     "       shim lint FILE\n";

static _Noreturn void show_usage(void)
{
    fputs(USAGE, stderr);
    exit(STATUS_BAD_INPUT);
}

static void set_option(struct options *options, char letter, const char *value)
{
    switch (letter) {
    case 'f':
        options->scenario_file = value;
        break;
    case 'e':
        bytes_format(&options->rules, "%s\n", value);
        break;
    case 'T':
        options->trace_file = value;
        break;
    case 'R':
        options->replay_file = value;
        break;
    case 'g':
    case 'G':
        options->guard_file = value;
        options->guards_at_once = letter == 'G';
        break;
    case 'C':
        options->attachment.copy = value;
        break;
    case 's':
        if (atoll(value) <= 0)
            show_usage();
        options->stop_after = (uint64_t)atoll(value);
        break;
    case 'n':
        options->attachment.name = value;
        break;
    case 'j':
        options->attachment.beside = value;
        break;
    case 'm':
        if (atoi(value) <= 0)
            show_usage();
        options->trace_limit = (size_t)atoi(value) * MIB;
        break;
    default:
        show_usage();
    }
}

/* Not getopt, which reorders arguments on one system and not on the other. */
struct options options_read(char **argv)
{
    struct options options = {.trace_limit = 256 * MIB};
    for (; *argv && !options.command; argv++) {
        if (strcmp(*argv, "--") == 0 && argv[1])
            options.command = argv + 1;
        else if (strcmp(*argv, "-a") == 0)
            options.attached = true;
        else if (strcmp(*argv, "-S") == 0)
            options.has_services = true;
        else if (strcmp(*argv, "-D") == 0)
            options.past_trace = PAST_TRACE_GOES_TO_DRIVER;
        else if (strcmp(*argv, "-H") == 0)
            options.past_trace = PAST_TRACE_IS_HELD;
        else if (strcmp(*argv, "-c") == 0)
            options.attachment.may_be_missing = true;
        else if (**argv != '-' && !options.attachment.path)
            options.attachment.path = *argv;
        else if (**argv != '-' || strlen(*argv) != 2 || !argv[1])
            show_usage();
        else {
            set_option(&options, (*argv)[1], argv[1]);
            argv++;
        }
    }
    const char *path = options.attachment.path;
    if (!path)
        show_usage();
    if (*path != '/')
        shim_die(STATUS_BAD_INPUT, "%s is not an absolute path.", path);
    if (!options.attachment.name)
        options.attachment.name = strrchr(path, '/') + 1;
    if (!*options.attachment.name || strchr(options.attachment.name, '/') ||
        strlen(options.attachment.name) > 64)
        shim_die(STATUS_BAD_INPUT, "give the shim a name of 1 to 64 bytes, with no slash, with -n.");
    return options;
}
