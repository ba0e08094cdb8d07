/* Signals by name. */
#ifndef RUNNER_SIGNALS_H
#define RUNNER_SIGNALS_H

#include "portable.h"

/* "SIGSEGV", or for one with no name "SIG" and its number. Valid until the next call. */
const char *signal_name(int number);
/* 0 for an unknown name. */
int signal_number(const char *name);
bool signal_dumps_core(int number);
/* Undoes what this process set or inherited, for a program about to start. */
void restore_default_signals(void);

#endif
