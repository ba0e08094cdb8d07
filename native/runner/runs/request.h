/* What a `start` frame asks for, and the directories that it needs. */
#ifndef RUNNER_REQUEST_H
#define RUNNER_REQUEST_H

#include "../base/frames.h"

/* Its texts point into `received`. */
struct request {
    struct buffer received;
    const char *scratch, *directory, *path;
    const char *logs; /* The folder for slog2 files, or NULL. */
    /* The workspace that starts the run, and alone may prune it. May be empty. */
    const char *owner;
    /* The uploaded folder that holds `path`, or NULL for a program that was on the target already. */
    const char *app;
    const char *working_directory;
    /* Whether the working directory is ours to create and hand over. */
    bool owns_working_directory;
    const char *input_path;
    char **argv, **environment, **core_directories;
    /* Put in front of the LD_LIBRARY_PATH that the program would otherwise get. */
    const char *library_path;
    /* The library of native/preload/, or NULL. */
    const char *preload;
    /* A text whose first appearance in the output is reported, or NULL. */
    const char *awaited_output;
    int64_t deadline_ms, core_wait_ms;
    long long max_output;
    bool detached;
    /* Whether the run lasts, once the program has exited, for as long as a descendant does. */
    bool wait_for_children;
    /* Whether standard output is a terminal. */
    bool tty;
    /* Whether standard input is that terminal too. */
    bool interactive;
    /* Whether all of its output is sent, as exact.h describes, and whether its input comes that way too. */
    bool exact, streamed_input;
    /* Whether standard output is the same file as standard error, which keeps the order of their bytes. */
    bool merged;
    /* A bit for each standard descriptor that the program starts without. */
    int closed;
    /* Whether the program waits at its start for a debugger. */
    bool debugged;
    bool run_as;
    uid_t uid;
    gid_t gid;
};

/* Reads the frame from stdin. What arrived after it goes to `rest`. */
void request_init(struct request *request, struct buffer *rest);
void request_deinit(struct request *request);
/* The host remembers what it uploaded. If that was pruned since, this says so and waits for any frame. */
void request_await_program(const struct request *request, struct buffer *rest);
/* Creates the run's directories, and marks its program as in use for as long as this process lives. */
void request_prepare(const struct request *request);

#endif
