#include "loans_linux.h"

#include <sys/syscall.h>

#include "../base/signals.h"

#define LENT "a debugger had it"
#define MAX_LOANS 64
#define MAX_NOTED_CHILDREN 4096
#define PERIOD_MS 100
/* After a recall, for this long, the debugger's leaving is looked for every millisecond. */
#define HURRY_MS 10000
#define IDLE_MS 60000

struct loan {
    pid_t pid;
    /* It stands in a stop of ours, and a debugger that attaches finds it so. */
    bool is_parked;
    /* `is_passed_on`: another debugger is to find it where this one leaves it. */
    bool was_taken, has_died, is_passed_on;
    int64_t lent_at, seen_at, recalled_at;
    pid_t signalled_tid;
    siginfo_t signal;
};

static struct tracee *program;
static struct spool *spool;
static struct loan loans[MAX_LOANS];
static size_t loan_count;
static bool awaits_start;

void loans_init(struct tracee *run_program, struct spool *run_spool, bool at_start)
{
    program = run_program;
    spool = run_spool;
    awaits_start = at_start;
    program->parked_at_exec_because = at_start ? LENT : NULL;
}

static struct loan *find_loan(pid_t pid)
{
    for (struct loan *loan = loans; loan < loans + loan_count; loan++)
        if (loan->pid == pid)
            return loan;
    return NULL;
}

/* NULL unless the process is one of the run's. */
static struct loan *open_loan(pid_t pid)
{
    struct loan *loan = find_loan(pid);
    if (loan || loan_count == MAX_LOANS)
        return loan;
    struct pid_list family = {0};
    if (pid != program->pid || program->ended)
        family = proc_descendants(getpid());
    if ((pid == program->pid && !program->ended) || pid_list_has(&family, pid))
        *(loan = &loans[loan_count++]) = (struct loan){.pid = pid};
    pid_list_deinit(&family);
    return loan;
}

static void offer(struct loan *loan)
{
    *loan = (struct loan){.pid = loan->pid, .is_parked = true, .lent_at = now_ms()};
    loan_report(spool, loan->pid, "lent");
}

static pid_t tracer_of(pid_t pid)
{
    return (pid_t)proc_status(pid, "TracerPid", 10);
}

static bool catches(pid_t pid, int signal)
{
    return proc_status(pid, "SigCgt", 16) >> (signal - 1) & 1;
}

static void lend(pid_t pid)
{
    pid_t tracer = tracer_of(pid);
    struct loan *loan = tracer == 0 || tracer == getpid() ? open_loan(pid) : NULL;
    if (!loan) {
        loan_report(spool, pid, "refused");
        return;
    }
    trace_park(program, pid, LENT);
    offer(loan);
}

static void proceed(struct loan *loan)
{
    /* The debugger holds it now. Left in place, our stop would catch each new thread. */
    if (loan->is_parked)
        kill(loan->pid, SIGCONT);
    loan->is_parked = false;
    loan->was_taken = true;
}

static void recall(pid_t pid, const struct frame *order)
{
    int signal = signal_number(field_text(order, "signal"));
    bool is_new_child = !find_loan(pid);
    struct loan *loan = open_loan(pid);
    if (!loan) {
        loan_report(spool, pid, "returned");
        return;
    }
    loan->was_taken = true;
    loan->recalled_at = now_ms();
    loan->is_passed_on = field_number(order, "again", 0);
    long long code = field_number(order, "code", 1);
    if (signal && !signal_recurs(signal, code)) {
        loan->signalled_tid = (pid_t)field_number(order, "tid", pid);
        loan->signal = (siginfo_t){.si_signo = signal, .si_code = (int)code};
        loan->signal.si_pid = (pid_t)field_number(order, "sender", 0);
    }
    /* A parent's handler would take the notice of its child's stop for that of its end. */
    loan->is_parked = !(is_new_child && catches((pid_t)proc_status(pid, "PPid", 10), SIGCHLD));
    if (loan->is_parked)
        kill(pid, SIGSTOP);
    loan_report(spool, pid, "recalled");
}

void loans_obey(const struct frame *order)
{
    pid_t pid = (pid_t)field_number(order, "pid", 0);
    int signal = signal_number(field_text(order, "signal"));
    if (frame_is(order, "lend"))
        lend(pid);
    else if (frame_is(order, "handles"))
        loan_report(spool, pid, signal && trace_is_handled(pid, signal) ? "handled" : "fatal");
    else if (frame_is(order, "recall"))
        recall(pid, order);
    else if (frame_is(order, "proceed") && find_loan(pid))
        proceed(find_loan(pid));
}

static void take_back(const struct loan *loan)
{
    struct tracee *process = trace_again(program, loan->pid);
    if (process && loan->signalled_tid) {
        process->resent = loan->signal;
        syscall(SYS_tgkill, loan->pid, loan->signalled_tid, loan->signal.si_signo);
    }
    if (loan->is_parked || !loan->recalled_at)
        kill(loan->pid, SIGCONT);
    loan_report(spool, loan->pid, "returned");
}

/* A debugger follows only the parent of a fork, so each child is traced once it is noticed. */
static void trace_new_children(void)
{
    static struct pid_list noted;
    struct pid_list family = proc_descendants(getpid());
    for (size_t i = 0; i < family.count && noted.count < MAX_NOTED_CHILDREN; i++) {
        pid_t pid = family.pids[i];
        if (pid_list_has(&noted, pid) || find_loan(pid) || !find_loan((pid_t)proc_status(pid, "PPid", 10)))
            continue;
        if (tracer_of(pid) == getpid() || trace_again(program, pid))
            pid_list_add(&noted, pid);
    }
    pid_list_deinit(&family);
}

/* False once the loan is over. */
static bool attend_to(struct loan *loan)
{
    if (kill(loan->pid, 0) == -1 && errno == ESRCH) {
        loan_report(spool, loan->pid, "returned");
        return false;
    }
    pid_t tracer = tracer_of(loan->pid);
    if (tracer == 0 || tracer == getpid()) {
        if (!loan->was_taken && now_ms() < loan->lent_at + LOAN_OFFER_MS)
            return true;
        if (loan->is_passed_on) {
            offer(loan);
            return true;
        }
        take_back(loan);
        return false;
    }
    /* A stopped debugger does not wait for its process, and until it does nobody else can. */
    if (!loan->has_died && proc_has_ended(loan->pid)) {
        loan->has_died = true;
        loan_report(spool, loan->pid, "died");
    }
    /* The person's own gdb sends no order. SIGCONT must not come while it is still attaching. */
    loan->seen_at = loan->seen_at ? loan->seen_at : now_ms();
    if (!loan->was_taken && now_ms() >= loan->seen_at + 10 * PERIOD_MS)
        proceed(loan);
    return true;
}

int loans_attend(void)
{
    static int64_t children_due_at;
    if (awaits_start && program->untraced_because && open_loan(program->pid)) {
        awaits_start = false;
        offer(find_loan(program->pid));
        children_due_at = now_ms() + PERIOD_MS;
    }
    if (loan_count > 0 && now_ms() >= children_due_at) {
        trace_new_children();
        children_due_at = now_ms() + PERIOD_MS;
    }
    int period_ms = IDLE_MS;
    for (size_t i = loan_count; i-- > 0;) {
        if (!attend_to(&loans[i]))
            loans[i] = loans[--loan_count];
        else if (loans[i].recalled_at && now_ms() < loans[i].recalled_at + HURRY_MS)
            period_ms = 1;
        else if (period_ms > PERIOD_MS)
            period_ms = PERIOD_MS;
    }
    return period_ms;
}
