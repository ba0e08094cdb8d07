#include "loans_qnx.h"

#include "../base/signals.h"

#define PERIOD_MS 10
#define IDLE_MS 60000

static struct spool *spool;
static pid_t program;
/* The program says on `arrival` that it waits, and reads `gate` until that is closed. */
static int arrival[2] = {-1, -1}, gate[2] = {-1, -1};
static int64_t opens_at;

void loans_init(struct spool *run_spool, bool at_start)
{
    spool = run_spool;
    if (at_start && !(open_pipe(arrival) && open_pipe(gate)))
        die("cannot make a pipe: %s", strerror(errno));
    opens_at = now_ms() + LOAN_OFFER_MS;
}

void loans_watch(pid_t pid)
{
    program = pid;
    close_descriptor(&arrival[1]);
    close_descriptor(&gate[0]);
    if (arrival[0] != -1)
        set_nonblocking(arrival[0]);
}

void loans_before_exec(void)
{
    /* A copy does not close on exec. */
    if (gate[0] != -1)
        setenv("QNX_WORKBENCH_GATE", format_text("%d %d", dup(arrival[1]), dup(gate[0])), 1);
}

static void recall(pid_t pid, const struct frame *order)
{
    int signal = signal_number(field_text(order, "signal"));
    if (signal && pid > 1 && !signal_recurs(signal, field_number(order, "code", 1)))
        kill(pid, signal);
    loan_report(spool, pid, "returned");
}

void loans_obey(const struct frame *order)
{
    pid_t pid = (pid_t)field_number(order, "pid", 0);
    if (frame_is(order, "lend"))
        loan_report(spool, pid, "lent");
    else if (frame_is(order, "recall"))
        recall(pid, order);
    if (pid == program && (frame_is(order, "proceed") || frame_is(order, "recall")))
        close_descriptor(&gate[1]);
}

int loans_attend(void)
{
    if (now_ms() >= opens_at)
        close_descriptor(&gate[1]);
    if (arrival[0] == -1 || gate[1] == -1)
        return IDLE_MS;
    ssize_t count = read_some(arrival[0], &(char){0}, 1);
    if (count == -1)
        return PERIOD_MS;
    close_descriptor(&arrival[0]);
    loan_report(spool, program, count == 1 ? "lent" : "refused");
    return IDLE_MS;
}
