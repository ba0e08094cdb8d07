/* The commands that a running shim takes. Each is a line, and so is its reply, in JSON. */
#ifndef SHIM_COMMANDS_H
#define SHIM_COMMANDS_H

#include "../scenarios/rules.h"

/* Room for a whole scenario with every byte escaped. */
#define MAX_COMMAND (4 * MAX_SCENARIO + 64)

/* `scenario_file` is what `reload` reads, or NULL. */
void commands_start(const char *path, const char *scenario_file);
/* Runs each line of `text` and adds its reply. Stops at one that is refused, and returns false. */
bool commands_run(const char *text, size_t length, struct bytes *replies);
/* Runs the lines that arrive on `input`, until it ends. */
void commands_serve(int input, int output);

#endif
