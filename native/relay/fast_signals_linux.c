#include "fast_signals_linux.h"

#include <sys/syscall.h>

#define MAX_KEPT 64
/* gdb's own numbers. Those below SIGIO but for SIGALRM are faults, stops, or signals of no timer. */
#define GDB_SIGTRAP 5
#define GDB_SIGALRM 14
#define GDB_SIGIO 23

static struct {
    pid_t tid;
    siginfo_t info;
} kept[MAX_KEPT];
static size_t kept_count;

bool fast_signal_is_in(const char *stop)
{
    static unsigned char interruptions[256];
    unsigned signal = 0;
    if (sscanf(stop, "$T%2x", &signal) != 1)
        return false;
    for (size_t each = 0; signal == GDB_SIGTRAP && each < COUNT(interruptions); each++)
        interruptions[each] = interruptions[each] < 2 ? 0 : 2;
    if (signal != GDB_SIGALRM && signal < GDB_SIGIO)
        return false;
    interruptions[signal] += interruptions[signal] < 2;
    return interruptions[signal] == 2 && kept_count < MAX_KEPT;
}

/* Writes a packet's text with its runs written out: `*` and a count repeat the byte before them. */
static size_t expand(const char *packet, size_t size, char *text, size_t room)
{
    size_t length = 0;
    for (size_t at = 1; at < size && packet[at] != '#' && length < room; at++)
        if (packet[at] != '*' || length == 0)
            text[length++] = packet[at];
        else
            for (int more = packet[++at] - 29; more > 0 && length < room; more--, length++)
                text[length] = text[length - 1];
    return length;
}

bool fast_signal_keep(const char *stop, const char *details, size_t size)
{
    char text[1024] = "";
    unsigned tid;
    expand(stop, strcspn(stop, "#"), text, sizeof text - 1);
    const char *thread = strstr(text, "thread:p");
    if (!thread || sscanf(thread, "thread:p%*x.%x", &tid) != 1)
        return false;
    size_t length = expand(details, size, text, sizeof text), count = 0;
    unsigned char *info = (unsigned char *)&kept[kept_count].info;
    /* After the letter that begins it, `}` marks a byte that was changed to be no sign of the protocol. */
    for (size_t at = 1; at < length && count < sizeof(siginfo_t); at++)
        info[count++] = (unsigned char)(text[at] == '}' ? text[++at] ^ 0x20 : text[at]);
    if (count < sizeof(siginfo_t))
        return false;
    kept[kept_count++].tid = (pid_t)tid;
    return true;
}

void fast_signals_resend(pid_t pid)
{
    /* A timer's siginfo may be sent as it was. That of the kernel or of kill() may not. */
    for (size_t i = 0; i < kept_count; i++)
        if (syscall(SYS_rt_tgsigqueueinfo, pid, kept[i].tid, kept[i].info.si_signo, &kept[i].info) == -1)
            syscall(SYS_tgkill, pid, kept[i].tid, kept[i].info.si_signo);
    kept_count = 0;
}
