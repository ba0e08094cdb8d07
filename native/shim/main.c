/* The shim stands in front of a device's path, and makes the device fail on demand. */
#include "base/shim.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "base/copies.h"
#include "base/errors.h"
#include "base/system.h"
#include "engine/backend.h"
#include "engine/commands.h"
#include "engine/engine.h"
#include "engine/guard.h"
#include "engine/options.h"
#include "engine/polls.h"
#include "engine/sources.h"
#include "engine/waiting.h"
#include "traces/recorder.h"

extern char **environ;

static struct bytes read_or_die(const char *path, size_t limit)
{
    struct bytes content = {0};
    if (!bytes_read_file(&content, path, limit))
        shim_die(STATUS_BAD_INPUT, "cannot read %s: %s.", path, strerror(errno));
    return content;
}

static _Noreturn void refuse_scenario(const char *source, const struct scenario_error *error)
{
    shim_die(STATUS_BAD_INPUT, "%s:%u:%u: %s.", source, error->line, error->column, error->message);
}

/* Prints each rule as the engine understands it. */
static int lint(const char *path)
{
    struct bytes text = read_or_die(path, MAX_SCENARIO);
    struct scenario scenario = {0};
    struct scenario_error error;
    if (!scenario_parse(&scenario, text.data, text.length, &error))
        refuse_scenario(path, &error);
    printf("seed %" PRIu32 "\n", scenario.seed);
    for (size_t i = 0; i < scenario.count; i++) {
        const struct rule *rule = &scenario.rules[i];
        printf("%u: %s", rule->line, OP_NAMES[rule->op]);
        for (int condition = 0; condition < CONDITIONS; condition++)
            if (condition == IF_CMD && rule->named)
                printf(" cmd=%s", rule->named->name);
            else if (rule->has[condition])
                printf(" %s=%" PRIu32, CONDITION_NAMES[condition], rule->value[condition]);
        printf(" %s ", ACTION_NAMES[rule->action]);
        if (rule->action == DO_ERRNO)
            fputs(error_name((int)rule->amount), stdout);
        else if (rule->action != DO_REPLACE)
            printf("%" PRIu32, rule->amount);
        for (uint32_t byte = 0; rule->action == DO_REPLACE && byte < rule->amount; byte++)
            printf("%02x", rule->replacement[byte]);
        putchar('\n');
    }
    scenario_free(&scenario);
    bytes_free(&text);
    return 0;
}

static int control(const char *name, char **words)
{
    struct bytes command = {0}, reply = {0};
    for (; *words; words++)
        bytes_format(&command, "%s%s", command.length ? " " : "", *words);
    bytes_text(&command, command.length ? "\n" : "status\n");
    backend_ask(name, &command, &reply);
    bytes_add(&reply, "", 0);
    fputs(reply.data, stdout);
    int status = strncmp(reply.data, "{\"ok\":false", 11) == 0 ? STATUS_BAD_INPUT : 0;
    bytes_free(&command);
    bytes_free(&reply);
    return status;
}

static void load_rules(struct options *options)
{
    struct scenario_error error;
    if (options->scenario_file) {
        struct bytes text = read_or_die(options->scenario_file, MAX_SCENARIO);
        if (!engine_set_rules(text.data, text.length, false, &error))
            refuse_scenario(options->scenario_file, &error);
        bytes_free(&text);
    }
    if (options->rules.length && !engine_set_rules(options->rules.data, options->rules.length, true, &error))
        refuse_scenario("-e", &error);
    bytes_free(&options->rules);
}

static struct replay *load_replay(const char *path)
{
    struct bytes text = read_or_die(path, MAX_REPLAYED);
    const char *problem;
    unsigned line;
    struct replay *replay = replay_load(&text, &line, &problem);
    if (!replay)
        shim_die(STATUS_BAD_INPUT, "%s:%u: %s.", path, line, problem);
    return replay;
}

static void load_guard(const struct options *options)
{
    static struct bytes text;
    text = read_or_die(options->guard_file, MAX_REPLAYED);
    if (!guard_load(&text))
        shim_die(STATUS_BAD_INPUT, "%s is not a trace.", options->guard_file);
    if (options->guards_at_once)
        guard_begin(NULL);
}

static int open_trace(const struct options *options)
{
    struct stat trace, replayed;
    const char *path = options->trace_file;
    if (strcmp(path, "-") == 0)
        return STDOUT_FILENO;
    if (options->replay_file && stat(path, &trace) == 0 && stat(options->replay_file, &replayed) == 0 &&
        trace.st_dev == replayed.st_dev && trace.st_ino == replayed.st_ino)
        shim_die(STATUS_BAD_INPUT, "recording to %s would destroy the trace that is replayed.", path);
    int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (fd < 0)
        shim_die(STATUS_BAD_INPUT, "cannot write %s: %s.", path, strerror(errno));
    return fd;
}

static void *obey_standard_input(void *unused)
{
    commands_serve(STDIN_FILENO, STDERR_FILENO);
    kill(getpid(), SIGTERM);
    return unused;
}

static void do_nothing(int signal)
{
    (void)signal;
}

/* Only `await_end` takes these, so they never interrupt a call to the driver. */
static sigset_t reserve_signals(void)
{
    static const int RESERVED[] = {SIGTERM, SIGINT, SIGHUP, SIGCHLD, SIGPIPE};
    struct sigaction action = {.sa_handler = do_nothing};
    sigset_t signals;
    sigemptyset(&action.sa_mask);
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(RESERVED); i++) {
        /* With a handler a signal stays pending, where one that is ignored by default may be dropped. */
        sigaction(RESERVED[i], &action, NULL);
        sigaddset(&signals, RESERVED[i]);
    }
    sigprocmask(SIG_SETMASK, &signals, NULL);
    return signals;
}

static pid_t start_command(char **command)
{
    posix_spawnattr_t attributes;
    sigset_t none;
    pid_t child;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    int error = posix_spawnp(&child, command[0], NULL, &attributes, command, environ);
    if (error)
        shim_die(127, "cannot start %s: %s.", command[0], strerror(error));
    posix_spawnattr_destroy(&attributes);
    return child;
}

/* With a command, the shim passes signals on to it, and ends as it does. */
static int await_end(const sigset_t *signals, pid_t child)
{
    for (int signal, status;;) {
        if (sigwait(signals, &signal) != 0 || signal == SIGPIPE)
            continue;
        if (signal != SIGCHLD && !child)
            return 0;
        if (signal != SIGCHLD)
            kill(child, signal);
        else if (child && waitpid(child, &status, WNOHANG) == child)
            return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    }
}

static _Noreturn void serve(struct options *options)
{
    struct attachment *attachment = &options->attachment;
    struct bytes last_status = {0};
    struct stat device;
#ifdef M_ARENA_MAX
    /* With a heap for each thread, each would keep what it has freed. */
    mallopt(M_ARENA_MAX, 1);
#endif
    engine_configure(options->has_services, options->stop_after);
    load_rules(options);
    if (options->guard_file)
        load_guard(options);
    struct replay *replay = options->replay_file ? load_replay(options->replay_file) : NULL;
    attachment->replayed =
        replay && options->past_trace != PAST_TRACE_GOES_TO_DRIVER ? replay_device(replay) : NULL;
    sigset_t signals = reserve_signals();
    if (attachment->copy)
        copy_file(attachment->path, attachment->copy);
    backend_prepare(attachment, &device);
    if (options->trace_file)
        recorder_start(open_trace(options), options->trace_limit, BACKEND_OS, attachment->path, &device,
                       replay);
    commands_start(attachment->path, options->scenario_file);
    sources_start(replay, options->past_trace);
    waiting_start();
    backend_start();

    if (options->attached)
        thread_start(obey_standard_input, NULL);
    else if (!options->command)
        fprintf(stderr, "shim: serving %s as %s.\n", attachment->path, attachment->name);
    int status = await_end(&signals, options->command ? start_command(options->command) : 0);

    engine_stop();
    polls_end(NULL);
    recorder_finish();
    if (options->attached && commands_run("status", 6, &last_status))
        fputs(last_status.data, stderr);
    backend_stop();
    _exit(status);
}

int main(int argc, char **argv)
{
    if (argc == 3 && strcmp(argv[1], "lint") == 0)
        return lint(argv[2]);
    if (argc >= 3 && strcmp(argv[1], "ctl") == 0)
        return control(argv[2], argv + 3);
    if (argc >= 5 && strcmp(argv[1], "join") == 0 && strcmp(argv[3], "--") == 0) {
        backend_join(argv[2]);
        execvp(argv[4], argv + 4);
        shim_die(127, "cannot start %s: %s.", argv[4], strerror(errno));
    }
    if (argc == 2 && (strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "--help") == 0))
        return fputs(USAGE, stdout) < 0;
    struct options options = options_read(argv + 1);
    serve(&options);
}
