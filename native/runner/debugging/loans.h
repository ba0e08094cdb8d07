/* Lends a run's processes to a debugger, and takes them back, so that the run keeps its streams, its deadline
 * and its crash reports.
 *
 * Each order names a `pid`:
 *   lend     makes the process ready for a debugger to attach. A `debugged` run's program starts so.
 *   proceed  says that the debugger has attached, and decides from now on when the process runs.
 *   recall   says that the debugger is about to detach. With `signal`, the thread `tid` was about to get that
 *            signal, which the debugger drops: `code` and `sender` are from its siginfo. With `again`, the
 *            process is then lent anew.
 *   handles  asks, on Linux, whether the process catches or ignores `signal`.
 * The event `loan` has the pid as its number, and one word: lent, refused, recalled, returned, died, handled
 * or fatal. */
#ifndef RUNNER_LOANS_H
#define RUNNER_LOANS_H

#include "../runs/spool.h"

/* A process that no debugger takes within this time goes on by itself. */
#define LOAN_OFFER_MS 120000

/* Passes over an order that is none of these. */
void loans_obey(const struct frame *order);
/* Does what is due, and returns the longest time until the next call. */
int loans_attend(void);

static inline void loan_report(struct spool *spool, pid_t pid, const char *word)
{
    spool_add(spool, "loan", pid, word, strlen(word));
}

/* Whether the processor raised it, and so will again when the thread repeats its instruction. */
static inline bool signal_recurs(int signal, long long code)
{
    return code > 0 && (signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL);
}

#endif
