#include "commands.h"

#include <signal.h>

#include "../base/jsonl.h"
#include "../base/system.h"
#include "../traces/recorder.h"
#include "driver.h"
#include "engine.h"
#include "readiness.h"
#include "waiting.h"

static const char *served_path, *reloaded_file;

void commands_start(const char *path, const char *scenario_file)
{
    served_path = path;
    reloaded_file = scenario_file;
}

/* Rules come bare, or as one quoted string when there are several lines. */
static bool set_rules(const char *text, bool append, struct scenario_error *error)
{
    size_t length = strlen(text), decoded;
    if (*text != '"')
        return engine_set_rules(text, length, append, error);
    uint8_t *lines = shim_zeroed(length);
    error->message = "the quoted string is not valid";
    bool accepted = scenario_unquote(text, length, lines, &decoded) == text + length &&
                    engine_set_rules((char *)lines, decoded, append, error);
    free(lines);
    return accepted;
}

static bool reload(struct scenario_error *error)
{
    struct bytes text = {0};
    error->message =
        reloaded_file ? "cannot read the scenario file" : "this shim was started without -f FILE";
    bool accepted = reloaded_file && bytes_read_file(&text, reloaded_file, MAX_SCENARIO) &&
                    engine_set_rules(text.data, text.length, false, error);
    bytes_free(&text);
    return accepted;
}

static bool starts_with(const char *line, const char *prefix)
{
    return strncmp(line, prefix, strlen(prefix)) == 0;
}

static bool change(const char *line, struct scenario_error *error)
{
    if (starts_with(line, "add "))
        return set_rules(line + 4, true, error);
    if (starts_with(line, "on ") || starts_with(line, "seed "))
        return set_rules(line, true, error);
    if (starts_with(line, "load "))
        return set_rules(line + 5, false, error);
    if (strcmp(line, "reload") == 0)
        return reload(error);
    if (strcmp(line, "resume") == 0) {
        engine_pause(false);
        return true;
    }
    if (strcmp(line, "pause") == 0) {
        engine_pause(true);
    } else if (strcmp(line, "clear") == 0) {
        set_rules("", false, error);
    } else {
        error->message =
            "the commands are status, pause, resume, clear, add RULE, load RULES, reload and stop";
        return false;
    }
    driver_end_silences();
    waiting_end_delays();
    readiness_review();
    return true;
}

static bool run_command(const char *line, struct bytes *reply)
{
    struct scenario_error error = {0};
    bool done = true;
    if (strcmp(line, "stop") == 0)
        kill(getpid(), SIGTERM);
    else if (strcmp(line, "proceed") == 0)
        waiting_proceed();
    else if (strcmp(line, "status") != 0 && (done = change(line, &error)))
        recorder_event("control", line);
    bytes_text(reply, done ? "{\"ok\":true" : "{\"ok\":false");
    if (done) {
        jsonl_string(reply, "path", served_path);
        jsonl_number(reply, "pid", getpid());
        engine_describe(reply);
    } else {
        jsonl_string(reply, "error", error.message);
        jsonl_number(reply, "line", error.line);
        jsonl_number(reply, "column", error.column);
    }
    bytes_text(reply, "}\n");
    return done;
}

bool commands_run(const char *text, size_t length, struct bytes *replies)
{
    struct bytes lines = {0};
    char *rest;
    bool done = true;
    bytes_add(&lines, text, length);
    for (char *line = strtok_r(lines.data, "\r\n", &rest); line && done; line = strtok_r(NULL, "\r\n", &rest))
        done = run_command(line, replies);
    bytes_free(&lines);
    return done;
}

void commands_serve(int input, int output)
{
    enum { CHUNK = 4096 };
    struct bytes pending = {0}, reply = {0};
    while (pending.length <= MAX_COMMAND) {
        ssize_t got = read(input, bytes_reserve(&pending, CHUNK), CHUNK);
        if (got == 0 || (got < 0 && errno != EINTR))
            break;
        pending.length += got > 0 ? (size_t)got : 0;
        for (char *newline; (newline = memchr(pending.data, '\n', pending.length));) {
            size_t length = (size_t)(newline + 1 - pending.data);
            reply.length = 0;
            commands_run(pending.data, length, &reply);
            /* Notes share standard error, and must not land inside a reply. */
            if (output == STDERR_FILENO)
                flockfile(stderr);
            write_whole(output, reply.data, reply.length);
            if (output == STDERR_FILENO)
                funlockfile(stderr);
            memmove(pending.data, newline + 1, pending.length -= length);
        }
    }
    bytes_free(&pending);
    bytes_free(&reply);
}
