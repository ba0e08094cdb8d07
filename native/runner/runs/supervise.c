/* One run, from its start frame to its end frame.
 *
 * Events: spool, started, sample, last_sample, stacks, caught_up, deadline, exited, end, and those of
 * output.h, exact.h, fatal.h, keyboard.h and loans.h.
 * Orders: sample, stacks, adopt, keys, signal, catch_up, hold, stop, and those of exact.h and loans.h. They
 * come on stdin, or for a detached run through its FIFO. */
#include "../base/portable.h"

#include "../base/signals.h"
#include "../commands.h"
#include "../debugging/loans.h"
#include "../platform/platform.h"
#include "exact.h"
#include "fatal.h"
#include "keeper.h"
#include "keyboard.h"
#include "output.h"

/* At the deadline the host looks at the program and its services, and then orders the stop. */
#define DEADLINE_HOLD_MS 10000
/* For descendants that are about to end when the program exits. */
#define CHILDREN_GRACE_MS 250
#define LONGEST_COUNT_PERIOD_MS 250
#define DRAIN_MS 500
#define LINGER_MS 600000
#define NEVER INT64_MAX

struct run {
    struct request request;
    struct spool spool;
    struct launched program;
    struct buffer orders;
    int control, keeper;
    int64_t began_at, ended_at, deadline_at, kill_at, abandon_at;
    /* While a debugger holds the run, its deadline does not come nearer. `held_at` is 0 otherwise. */
    int64_t held_at, hold_ends_at;
    struct ending ending;
    /* `ended` is of the run, which may outlast its program. */
    bool ended, timed_out, disconnected, killed, interrupted;
    char stop_reason[32], exec_error[PATH_MAX + 128];
};

static int wake_up[2];
static volatile sig_atomic_t stopped_by;

static void on_signal(int number)
{
    int saved = errno;
    if (number != SIGCHLD)
        stopped_by = number;
    write_all(wake_up[1], "", 1);
    errno = saved;
}

static void catch_signals(void)
{
    if (!open_pipe(wake_up))
        die("cannot make a pipe: %s", strerror(errno));
    set_nonblocking(wake_up[0]);
    set_nonblocking(wake_up[1]);
    const int caught[] = {SIGCHLD, SIGTERM, SIGHUP, SIGINT};
    struct sigaction action = {0};
    action.sa_handler = on_signal;
    sigemptyset(&action.sa_mask);
    sigprocmask(SIG_SETMASK, &action.sa_mask, NULL);
    for (size_t i = 0; i < COUNT(caught); i++)
        sigaction(caught[i], &action, NULL);
}

static int64_t earlier(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static void kill_within(struct run *run, int64_t delay_ms)
{
    if (run->abandon_at == NEVER)
        run->kill_at = earlier(run->kill_at, now_ms() + delay_ms);
}

static void lose_client(struct run *run)
{
    run->control = -1;
    run->spool.attached = false;
    buffer_deinit(&run->spool.unsent);
    run->disconnected = !run->ended;
    kill_within(run, 0);
}

static void send_unsent(struct run *run)
{
    if (!buffer_flush(&run->spool.unsent, STDOUT_FILENO))
        lose_client(run);
}

static void take_stacks(struct run *run, const struct frame *order)
{
    struct buffer fields = {0};
    platform_take_stacks(order, &fields);
    spool_add_fields(&run->spool, "stacks", &fields);
}

static void stop(struct run *run, const struct frame *order)
{
    const char *reason = field_text(order, "reason");
    int signal = signal_number(field_text(order, "signal"));
    if (!run->stop_reason[0])
        snprintf(run->stop_reason, sizeof run->stop_reason, "%s", reason ? reason : "request");
    if (signal) {
        platform_signal_family(signal);
        platform_signal_family(SIGCONT);
    }
    run->deadline_at = NEVER;
    kill_within(run, signal ? field_number(order, "grace_ms", 0) : 0);
}

/* Holds the deadline for at most `ms` from now. The host renews that, so a lost one holds nothing long. */
static void hold_deadline(struct run *run, int64_t ms)
{
    int64_t now = now_ms();
    if (run->held_at && run->deadline_at != NEVER)
        run->deadline_at += now - run->held_at;
    run->held_at = ms > 0 ? now : 0;
    run->hold_ends_at = ms > 0 ? now + ms : NEVER;
}

/* The answer follows all that the program has printed so far. */
static void catch_up(struct run *run, const struct frame *order)
{
    output_catch_up();
    spool_add(&run->spool, "caught_up", order->number, NULL, 0);
}

static int terminal_of(const struct run *run)
{
    return run->program.interactive ? output_descriptor(0) : -1;
}

/* A terminal's signals go to the program's group. Once the program has gone, its pid may be another's. */
static void pass_signal(struct run *run, int signal)
{
    bool is_of_terminal = signal == SIGINT || signal == SIGQUIT || signal == SIGHUP;
    if (signal && run->ended_at)
        platform_signal_family(signal);
    else if (signal)
        kill(is_of_terminal ? -run->program.pid : run->program.pid, signal);
    run->interrupted |= signal == SIGINT;
}

static void obey_orders(struct run *run)
{
    for (struct frame order; frame_take(&run->orders, &order);) {
        if (run->ended)
            continue;
        exact_obey(&order);
        if (frame_is(&order, "sample"))
            platform_sample();
        else if (frame_is(&order, "stacks"))
            take_stacks(run, &order);
        else if (frame_is(&order, "adopt"))
            platform_adopt(&order);
        else if (frame_is(&order, "keys"))
            pass_signal(run, keyboard_take(&order, terminal_of(run), &run->spool));
        else if (frame_is(&order, "signal"))
            pass_signal(run, signal_number(field_text(&order, "name")));
        else if (frame_is(&order, "shut"))
            output_close(order.number == STDERR_FILENO);
        else if (frame_is(&order, "catch_up"))
            catch_up(run, &order);
        else if (frame_is(&order, "hold"))
            hold_deadline(run, order.number);
        else if (frame_is(&order, "stop"))
            stop(run, &order);
        else
            loans_obey(&order);
    }
}

static void reach_deadline(struct run *run)
{
    run->timed_out = true;
    run->deadline_at = NEVER;
    bool observed = run->spool.attached || spool_is_claimed(run->spool.fd, SPOOL_FOLLOWER);
    if (!observed) {
        /* Leave the evidence for a host that comes back later. */
        for (int i = 0; i < 4 && platform_sample(); i++)
            sleep_us(100000);
        take_stacks(run, &(struct frame){.data = ""});
    }
    spool_add(&run->spool, "deadline", 0, NULL, 0);
    kill_within(run, observed ? DEADLINE_HOLD_MS : 0);
}

static void read_verdict(struct run *run)
{
    if (read_some(run->program.verdict, run->exec_error, sizeof run->exec_error - 1) <= 0) {
        struct buffer fields = {0};
        field_add(&fields, "pid", "%ld", (long)run->program.pid);
        field_add(&fields, "runner_pid", "%ld", (long)getpid());
        field_add(&fields, "interactive", "%d", run->program.interactive);
        spool_add_fields(&run->spool, "started", &fields);
    }
    close_descriptor(&run->program.verdict);
}

static void wait_for_events(struct run *run, int64_t until)
{
    enum { WAKE_UP, VERDICT, OUTPUT, ERRORS, CONTROL, CLIENT, KEEPER, TERMINAL, INPUT };
    until = earlier(until, output_show_latest());
    send_unsent(run);
    struct pollfd watched[] = {
        [WAKE_UP] = {.fd = wake_up[0], .events = POLLIN},
        [VERDICT] = {.fd = run->program.verdict, .events = POLLIN},
        [OUTPUT] = {.fd = exact_has_room() ? output_descriptor(0) : -1, .events = POLLIN},
        [ERRORS] = {.fd = exact_has_room() ? output_descriptor(1) : -1, .events = POLLIN},
        [CONTROL] = {.fd = run->control, .events = POLLIN},
        [CLIENT] = {.fd = buffer_size(&run->spool.unsent) ? STDOUT_FILENO : -1, .events = POLLOUT},
        [KEEPER] = {.fd = run->keeper, .events = POLLIN},
        [TERMINAL] = {.fd = keyboard_has_unwritten() ? terminal_of(run) : -1, .events = POLLOUT},
        [INPUT] = {.fd = exact_waiting_input(), .events = POLLOUT},
    };
    int64_t wait_ms =
        earlier(earlier(until, run->ended ? NEVER : run->kill_at) - now_ms(), platform_period_ms());
    if (poll(watched, COUNT(watched), wait_ms > 0 ? (int)wait_ms : 0) <= 0)
        return;
    char wake_ups[256];
    if (watched[WAKE_UP].revents)
        read_some(wake_up[0], wake_ups, sizeof wake_ups);
    if (watched[VERDICT].revents)
        read_verdict(run);
    if (watched[TERMINAL].revents)
        keyboard_write(terminal_of(run));
    if (watched[INPUT].revents)
        exact_feed();
    for (int i = 0; i < 2; i++)
        if (watched[OUTPUT + i].revents)
            output_read(i);
    if (watched[CONTROL].revents && !buffer_fill(&run->orders, run->control))
        lose_client(run);
    if (watched[KEEPER].revents) {
        close_descriptor(&run->keeper);
        stopped_by = SIGKILL;
    }
}

/* Does what is due, and waits for an event or `until`. False once processes have outlived SIGKILL. */
static bool take_turn(struct run *run, int64_t until)
{
    obey_orders(run);
    if (stopped_by)
        kill_within(run, 0);
    if (now_ms() >= run->kill_at) {
        platform_signal_family(SIGKILL);
        run->killed = true;
        run->kill_at = run->deadline_at = NEVER;
        run->abandon_at = now_ms() + SURVIVAL_MS;
    }
    if (now_ms() >= run->hold_ends_at)
        hold_deadline(run, 0);
    if (!run->held_at && now_ms() >= run->deadline_at)
        reach_deadline(run);
    if (now_ms() >= run->abandon_at)
        return false;
    until = earlier(until, now_ms() + loans_attend());
    until = earlier(until, run->held_at ? run->hold_ends_at : run->deadline_at);
    wait_for_events(run, earlier(until, run->abandon_at));
    return true;
}

/* Until the descendants have ended, the runner has killed them, or `until`. */
static void await_children(struct run *run, int64_t until)
{
    for (int64_t period_ms = 1; !run->killed && now_ms() < until && platform_signal_family(0) > 0;
         period_ms = earlier(2 * period_ms, LONGEST_COUNT_PERIOD_MS))
        for (int64_t count_at = earlier(now_ms() + period_ms, until); !run->killed && now_ms() < count_at;)
            take_turn(run, platform_attend(&run->ending) == PROGRAM_NEEDS_ATTENTION ? 0 : count_at);
}

static void supervise(struct run *run)
{
    bool survived = false;
    /* Taking stacks can use up the notice of the program's end, but never its SIGCHLD. */
    for (enum progress progress; !survived && (progress = platform_attend(&run->ending)) != PROGRAM_ENDED;)
        survived = !take_turn(run, progress == PROGRAM_RUNS ? NEVER : 0);
    run->ended_at = now_ms();
    if (survived)
        return;
    if (!run->ending.signal && run->request.wait_for_children) {
        output_catch_up();
        spool_add(&run->spool, "exited", run->ending.exit_code, NULL, 0);
        await_children(run, NEVER);
        run->ended_at = now_ms();
    } else if (!run->ending.signal || (run->ending.signal == SIGINT && run->interrupted)) {
        run->deadline_at = NEVER;
        await_children(run, now_ms() + CHILDREN_GRACE_MS);
    }
    run->ended = true;
}

/* Returns how many processes would not die. */
static size_t end_family(struct run *run, size_t *found)
{
    size_t alive = *found = platform_signal_family(SIGKILL);
    for (int64_t until = now_ms() + (run->ended ? SURVIVAL_MS : 0); alive > 0 && now_ms() < until;) {
        sleep_us(1000);
        alive = platform_signal_family(SIGKILL);
    }
    return alive;
}

static bool has_open_pipes(const struct run *run)
{
    return output_descriptor(0) != -1 || output_descriptor(1) != -1 || run->program.verdict != -1;
}

static void report_end(struct run *run)
{
    struct buffer fields = {0};
    bool survived = !run->ended;
    size_t found, left = end_family(run, &found);
    run->ended = true;
    exact_allow_rest();
    for (int64_t until = now_ms() + DRAIN_MS; has_open_pipes(run) && now_ms() < until;)
        wait_for_events(run, until);
    /* A busy target may have spent that time on others. */
    output_catch_up();
    if (run->exec_error[0]) {
        field_add(&fields, "exec_error", "%s", run->exec_error);
    } else if (survived) {
        field_add(&fields, "survived", "1");
    } else if (run->ending.signal) {
        field_add(&fields, "signal", "%d", run->ending.signal);
        field_add(&fields, "signal_name", "%s", signal_name(run->ending.signal));
    } else {
        field_add(&fields, "exit_code", "%d", run->ending.exit_code);
    }
    if (run->program.tty_errno)
        field_add(&fields, "tty_error", "%s", strerror(run->program.tty_errno));
    field_add(&fields, "duration_ms", "%lld", (long long)(run->ended_at - run->began_at));
    field_add(&fields, "interrupted", "%d", run->interrupted);
    field_add(&fields, "timed_out", "%d", run->timed_out);
    field_add(&fields, "disconnected", "%d", run->disconnected);
    field_add(&fields, "stop_reason", "%s", run->stop_reason);
    field_add(&fields, "runner_stopped_by", "%s", stopped_by ? signal_name(stopped_by) : "");
    field_add(&fields, "strays", "%zu", found);
    field_add(&fields, "left", "%zu", left);
    field_add(&fields, "pipes_held", "%d", has_open_pipes(run));
    bool core_expected = signal_dumps_core(run->ending.signal);
    field_add(&fields, "core_expected", "%d", core_expected);
    send_unsent(run);
    platform_report_core(core_expected, &fields);
    platform_report_messages(&fields);
    field_add(&fields, "fatal_omitted", "%lld", fatal_count_omitted());
    output_finish(&fields);
    exact_finish(&fields);
    close_descriptor(&run->program.verdict);
    spool_add_fields(&run->spool, "end", &fields);
}

/* The spool's lock keeps the directory from being pruned while the client fetches the core and files. */
static void linger(struct run *run)
{
    for (int64_t until = now_ms() + LINGER_MS; run->spool.attached && now_ms() < until;) {
        wait_for_events(run, until);
        obey_orders(run);
        if (stopped_by && buffer_size(&run->spool.unsent) == 0)
            break;
    }
}

static int open_control(const char *directory)
{
    char *path = format_text("%s/" CONTROL_FILE, directory);
    char *marker = format_text("%s/" UNCOLLECTED_FILE, directory);
    int fd = mkfifo(path, 0600) == 0 ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    /* With a writer of our own, the FIFO does not report an end each time a follower leaves. */
    if (fd == -1 || open(path, O_WRONLY | O_CLOEXEC) == -1 || close(creat(marker, 0600)) == -1)
        die("cannot create %s: %s", path, strerror(errno));
    free(marker);
    free(path);
    return fd;
}

/* Returns in a new process, with a pipe to close once its spool exists. The old one becomes its follower. */
static int detach(struct run *run)
{
    int ready[2];
    pid_t pid = open_pipe(ready) ? fork() : -1;
    if (pid == -1)
        die("cannot fork: %s", strerror(errno));
    if (pid == 0) {
        setsid();
        close(ready[0]);
        return ready[1];
    }
    close(ready[1]);
    read_some(ready[0], &(char){0}, 1);
    _exit(follow_command((char *[]){(char *)run->request.directory, "0"}));
}

int run_command(char **words)
{
    (void)words;
    struct run run = {.kill_at = NEVER, .abandon_at = NEVER, .hold_ends_at = NEVER};
    request_init(&run.request, &run.orders);
    request_await_program(&run.request, &run.orders);
    int ready = run.request.detached ? detach(&run) : -1;
    request_prepare(&run.request);
    if (!spool_init(&run.spool, run.request.directory, !run.request.detached))
        die("cannot write in %s: %s", run.request.directory, strerror(errno));
    run.keeper = fork_supervisor(&run.request, &run.spool, ready);
    run.control = run.request.detached ? open_control(run.request.directory) : STDIN_FILENO;
    catch_signals();
    platform_init(&run.request, &run.spool);
    run.began_at = now_ms();
    run.deadline_at = run.began_at + run.request.deadline_ms;
    if (!launch(&run.request, &run.program))
        die("cannot start a process: %s", strerror(errno));
    if (run.request.debugged)
        hold_deadline(&run, LOAN_OFFER_MS);
    exact_init(&run.request, &run.spool, &run.program);
    output_init(&run.request, &run.spool, &run.program);
    if (run.request.detached)
        leave_standard_streams();
    else
        set_nonblocking(STDOUT_FILENO);
    close_descriptor(&ready);

    supervise(&run);
    report_end(&run);
    linger(&run);

    if (!run.request.detached)
        platform_free_memory(run.request.directory);
    spool_deinit(&run.spool);
    buffer_deinit(&run.orders);
    request_deinit(&run.request);
    return 0;
}
