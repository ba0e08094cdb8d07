/* Starts the program, with no shell, in a session of its own. */
#ifndef RUNNER_LAUNCH_H
#define RUNNER_LAUNCH_H

#include "request.h"

struct launched {
    pid_t pid;
    int output[2];
    /* Both ends of the pipe for streamed input, or -1. */
    int input[2];
    /* What the program's ends of those are. */
    struct stat output_files[2];
    /* Closes when the program has begun, or else carries the reason why it could not. */
    int verdict;
    /* Why its output is a pipe though a terminal was asked for, or 0. */
    int tty_errno;
    /* Whether it reads what is written to `output[0]`. */
    bool interactive;
};

bool launch(const struct request *request, struct launched *launched);

#endif
