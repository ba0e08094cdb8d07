/* Reads along in gdb's remote protocol. A breakpoint is an instruction in the process's memory, and gdbserver
 * leaves it there when its debugger vanishes, so the process would die of SIGTRAP. */
#include "relay.h"

#include <sys/prctl.h>

#include "../runner/platform/procfs_linux.h"
#include "fast_signals_linux.h"
#include "stays_stopped_linux.h"

#define MAX_POINTS 65536
/* A thread in an uninterruptible wait holds gdbserver up. A run's deadline cannot wait for that. */
#define ANSWER_MS 120000
#define LENT_ANSWER_MS 2000
#define STOP_AGAIN_MS 500
#define STOPPED_BY_SIGSTOP "$T11"
#ifdef __aarch64__
static const unsigned char TRAP[] = {0x00, 0x00, 0x20, 0xd4};
#else
static const unsigned char TRAP[] = {0xcc};
#endif

/* A breakpoint or watchpoint that was ever inserted. Removing one that is gone does no harm, and gdb removes
 * them from the child of a fork in the same words as from the parent. */
struct point {
    unsigned type, size;
    unsigned long long address;
    bool has_original;
    unsigned char original[sizeof TRAP];
};

static struct point points[MAX_POINTS];
static size_t point_count;
/* `step` is gdb's latest request, if that is for a step. */
static struct buffer requests, answers, step, last_answer;
static bool is_attached, awaits_answer, is_running, has_stopped_it, has_run_since_rest;
/* The text of gdb's first request. */
static char *greeting;
static int memory = -1;
/* When our SIGSTOP was last sent. 0 once gdbserver has reported one. */
static int64_t stop_sent_at;

static bool begins(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Takes a packet, `$TEXT#SUM`, or one byte outside of any. Returns its size, or 0 until it is whole. */
static size_t take(struct buffer *buffer, const char **taken)
{
    size_t size = buffer_size(buffer);
    if (size == 0)
        return 0;
    *taken = buffer_data(buffer);
    const char *end = **taken == '$' ? memchr(*taken, '#', size) : NULL;
    size_t length = **taken != '$' ? 1 : end ? (size_t)(end - *taken) + 3 : SIZE_MAX;
    buffer->start += length <= size ? length : 0;
    return length <= size ? length : 0;
}

static void note_point(const struct relay *relay, const char *packet)
{
    struct point point = {0};
    char text[64];
    snprintf(text, sizeof text, "%.*s", (int)strcspn(packet, ";#"), packet);
    if (sscanf(text, "$Z%u,%llx,%x", &point.type, &point.address, &point.size) != 3)
        return;
    size_t at = 0;
    while (at < point_count && !(points[at].address == point.address && points[at].type == point.type &&
                                 points[at].size == point.size))
        at++;
    if (at < point_count || at == MAX_POINTS)
        return;
    if (memory == -1) {
        snprintf(text, sizeof text, "/proc/%ld/mem", (long)relay->pid);
        memory = open(text, O_RDWR | O_CLOEXEC);
    }
    point.has_original =
        point.type == 0 && pread(memory, point.original, sizeof TRAP, (off_t)point.address) == sizeof TRAP;
    points[point_count++] = point;
}

/* gdbserver would send SIGINT to the group that the process leads, if it leads one. That ends its children,
 * and a process that waits for SIGINT takes it as an order to quit. */
static void stop_process(const struct relay *relay)
{
    has_stopped_it = kill(relay->pid, SIGSTOP) == 0;
    stop_sent_at = now_ms();
}

/* Sends our SIGSTOP again while the process runs on. To pass a breakpoint, gdbserver stops the other threads
 * with SIGSTOPs of its own, and it may take ours for one of those. */
static void repeat_lost_stop(const struct relay *relay)
{
    if (is_running && stop_sent_at && now_ms() >= stop_sent_at + STOP_AGAIN_MS)
        stop_process(relay);
}

/* Only whole packets are passed on, so that a cut link leaves gdbserver able to take ours. */
void server_send(struct relay *relay, const char *data, size_t size)
{
    const char *packet;
    buffer_append(&requests, data, size);
    while ((size = take(&requests, &packet))) {
        if (*packet == '\003') {
            stop_process(relay);
            continue;
        }
        if (*packet == '$') {
            awaits_answer = true;
            is_running = begins(packet, "$vCont;") || strchr("cCsS", packet[1]);
            has_run_since_rest |= is_running;
            repeat_lost_stop(relay);
            buffer_deinit(&step);
            if (begins(packet, "$vCont;s") || begins(packet, "$vCont;r"))
                buffer_append(&step, packet, size);
            if (begins(packet, "$qSupported:") && !greeting)
                greeting = format_text("%.*s", (int)size - 4, packet + 1);
            is_attached |= begins(packet, "$vAttach;");
            if (begins(packet, "$D;") && strtol(packet + 3, NULL, 16) == relay->pid)
                is_attached = false;
            if (packet[1] == 'Z')
                note_point(relay, packet);
        }
        write_all(relay->socket, packet, size);
    }
}

static void note_answer(const char *data, size_t size)
{
    const char *packet;
    buffer_append(&answers, data, size);
    while ((size = take(&answers, &packet))) {
        bool is_output = begins(packet, "$O") && !begins(packet, "$OK#");
        if (*packet != '$' || is_output)
            continue;
        is_attached &= !(is_running && strchr("WX", packet[1]));
        if (is_running && begins(packet, STOPPED_BY_SIGSTOP))
            stop_sent_at = 0;
        awaits_answer = is_running = false;
        buffer_deinit(&last_answer);
        buffer_append(&last_answer, packet, size);
    }
}

static bool await_answer(struct relay *relay)
{
    char chunk[4096];
    int64_t until = now_ms() + (relay->is_lent ? LENT_ANSWER_MS : ANSWER_MS);
    while (awaits_answer && relay->socket != -1 && now_ms() < until) {
        repeat_lost_stop(relay);
        if (poll(&(struct pollfd){.fd = relay->socket, .events = POLLIN}, 1, 100) <= 0)
            continue;
        ssize_t size = read_some(relay->socket, chunk, sizeof chunk);
        if (size > 0)
            note_answer(chunk, (size_t)size);
        else
            close_descriptor(&relay->socket);
    }
    return !awaits_answer && relay->socket != -1;
}

/* The plus acknowledges the last answer, and is passed over where none is expected. */
static bool ask(struct relay *relay, char *text)
{
    unsigned sum = 0;
    for (const char *at = text; *at; at++)
        sum += (unsigned char)*at;
    char *packet = format_text("+$%s#%02x", text, sum & 0xff);
    awaits_answer = true;
    write_all(relay->socket, packet, strlen(packet));
    free(packet);
    free(text);
    return await_answer(relay);
}

bool server_receive(struct relay *relay, const char *data, size_t size)
{
    bool is_whole = buffer_size(&answers) == 0 && data[0] == '$';
    note_answer(data, size);
    if (awaits_answer || buffer_size(&step) == 0)
        return true;
    char *stop = format_text("%.*s", (int)size, data);
    bool repeats = is_whole && fast_signal_is_in(stop) &&
                   ask(relay, format_text("qXfer:siginfo:read::0,80")) &&
                   fast_signal_keep(stop, buffer_data(&last_answer), buffer_size(&last_answer));
    free(stop);
    awaits_answer = is_running = repeats;
    if (repeats)
        write_all(relay->socket, buffer_data(&step), buffer_size(&step));
    else
        fast_signals_resend(relay->pid);
    return !repeats;
}

bool server_rest(struct relay *relay)
{
    repeat_lost_stop(relay);
    if (!is_attached || awaits_answer)
        return true;
    /* On x86, gdbserver moves a thread back onto its breakpoint only in its own copy of the registers. If it
     * were killed, the thread would go on in the middle of an instruction. A greeting makes it write them. */
    if (has_run_since_rest && greeting)
        ask(relay, format_text("%s", greeting));
    has_run_since_rest = false;
    return !proc_has_ended(relay->pid);
}

static bool detach(struct relay *relay)
{
    if (is_running)
        stop_process(relay);
    bool answers = await_answer(relay);
    if (!answers || !is_attached)
        return answers;
    answers = ask(relay, format_text("Hgp%x.0", (unsigned)relay->pid));
    for (const struct point *point = points; answers && point < points + point_count; point++)
        answers = ask(relay, format_text("z%u,%llx,%x", point->type, point->address, point->size));
    /* A runner takes over a stopped process. Any other must not find a SIGSTOP of ours still waiting. */
    if (relay->is_lent || has_stopped_it)
        kill(relay->pid, relay->is_lent ? SIGSTOP : SIGCONT);
    return answers && ask(relay, format_text("D;%x", (unsigned)relay->pid));
}

/* The last resort, once gdbserver itself is gone or stuck. A thread may reach a breakpoint before this. */
static void restore_instructions(const struct relay *relay)
{
    unsigned char present[sizeof TRAP];
    stop_process(relay);
    for (const struct point *point = points; point < points + point_count; point++)
        if (point->has_original &&
            pread(memory, present, sizeof present, (off_t)point->address) == sizeof present &&
            memcmp(present, TRAP, sizeof TRAP) == 0 &&
            pwrite(memory, point->original, sizeof TRAP, (off_t)point->address) == -1)
            return;
}

void server_leave(struct relay *relay, bool has_detached)
{
    if (!has_detached && !detach(relay) && is_attached) {
        restore_instructions(relay);
        server_kill(relay);
    }
    fast_signals_resend(relay->pid);
    close_descriptor(&relay->socket);
    if (!server_ends_within(relay, 2000))
        server_kill(relay);
    if (has_stopped_it && !relay->is_lent)
        kill(relay->pid, SIGCONT);
}

void server_prepare(const struct relay *relay)
{
    if (relay->is_lent)
        forbid_sigcont();
}

/* exec GDB ARGUMENTS...: becomes a gdb that attaches to a lent process itself. SIGTERM makes it detach. */
int system_command(char **argv)
{
    if (strcmp(argv[0], "exec") != 0 || !argv[1])
        return -1;
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    forbid_sigcont();
    execvp(argv[1], argv + 1);
    die(EXEC_FAILED " %s: %s", argv[1], strerror(errno));
}
