/* What the person types at an interactive program's terminal.
 *
 * The order `keys` holds the bytes. The event `typed`, with the same number, answers it with one word:
 *   taken    they are written, or wait to be
 *   full     the program has left too much unread, and none was taken
 *   closed   no process has the terminal open any more */
#ifndef RUNNER_KEYBOARD_H
#define RUNNER_KEYBOARD_H

#include "spool.h"

/* `terminal` is our end of it, or -1. Returns the signal to send for a key such as Ctrl+C, or 0. */
int keyboard_take(const struct frame *order, int terminal, struct spool *spool);
/* Whether keys are waiting for room in the terminal. */
bool keyboard_has_unwritten(void);
/* Writes what the terminal takes now, and never waits. */
void keyboard_write(int terminal);

#endif
