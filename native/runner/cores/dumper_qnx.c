/* The only file of the runner that needs QNX's own headers. If it does not compile, it is left out. */
#include "dumper_qnx.h"

#include <devctl.h>
#include <sys/neutrino.h>
#include <time.h>

#include <sys/dcmd_dumper.h>

#define DUMPED_PULSE _PULSE_CODE_MINAVAIL
#define ANSWER_S 3

static int dumper = -1, channel = -1;

static void do_nothing(int number)
{
    (void)number;
}

/* dumper may be busy with another program's core. A signal ends the wait for it to take a message. */
static void limit_waiting(void)
{
    struct sigaction action = {0};
    action.sa_handler = do_nothing;
    sigemptyset(&action.sa_mask);
    sigaction(SIGALRM, &action, NULL);
    alarm(ANSWER_S);
}

static int ask_dumper(int command, void *data, size_t size)
{
    limit_waiting();
    int error = devctl(dumper, command, data, size, NULL);
    alarm(0);
    return error;
}

static const char *failure(const char *step, int reason)
{
    static char text[160];
    snprintf(text, sizeof text, "%s: %s", step, reason == EINTR ? "no answer in time" : strerror(reason));
    close_descriptor(&dumper);
    return text;
}

const char *dumper_register(void)
{
    limit_waiting();
    dumper = open("/proc/dumper", O_RDONLY | O_CLOEXEC);
    int error = errno;
    alarm(0);
    if (dumper == -1)
        return failure(error == ENOENT ? "dumper is not running (/proc/dumper)" : "/proc/dumper", error);
    channel = ChannelCreate(0);
    if (channel == -1)
        return failure("ChannelCreate", errno);
    int connection = ConnectAttach(0, 0, channel, _NTO_SIDE_CHANNEL, _NTO_COF_CLOEXEC);
    if (connection == -1)
        return failure("ConnectAttach", errno);
    struct sigevent event;
    memset(&event, 0, sizeof event);
    SIGEV_PULSE_INIT(&event, connection, SIGEV_PULSE_PRIO_INHERIT, DUMPED_PULSE, 0);
    /* dumper puts the pid in the value. QNX 8 delivers only events that were registered for that server. */
    SIGEV_MAKE_UPDATEABLE(&event);
    if (MsgRegisterEvent(&event, dumper) == -1)
        return failure("MsgRegisterEvent", errno);
    error = ask_dumper(DCMD_DUMPER_NOTIFYEVENT, &event, sizeof event);
    return error == EOK ? NULL : failure("DCMD_DUMPER_NOTIFYEVENT", error);
}

void dumper_unregister(void)
{
    if (dumper != -1)
        ask_dumper(DCMD_DUMPER_REMOVEEVENT, NULL, 0);
    close_descriptor(&dumper);
}

pid_t dumper_next(int64_t wait_ms)
{
    for (int64_t until = now_ms() + wait_ms;;) {
        struct _pulse pulse;
        int64_t left_ms = until - now_ms();
        /* Never zero: a pulse that is queued already must be taken even when no time is left. */
        uint64_t nanoseconds = (uint64_t)(left_ms > 0 ? left_ms : 1) * 1000000;
        TimerTimeout(CLOCK_MONOTONIC, _NTO_TIMEOUT_RECEIVE, NULL, &nanoseconds, NULL);
        if (MsgReceivePulse(channel, &pulse, sizeof pulse, NULL) == -1) {
            if (errno != EINTR)
                return 0;
        } else if (pulse.code == DUMPED_PULSE) {
            return pulse.value.sival_int;
        }
    }
}

bool dumper_path(pid_t pid, char path[PATH_MAX])
{
    dump_info_t answer;
    memset(&answer, 0, sizeof answer);
    answer.i.pid = pid;
    if (ask_dumper(DCMD_DUMPER_GETPATH, &answer, sizeof answer) != EOK)
        return false;
    size_t size = strnlen(answer.o.dump_pathname, sizeof answer.o.dump_pathname);
    size = size < PATH_MAX ? size : PATH_MAX - 1;
    memcpy(path, answer.o.dump_pathname, size);
    path[size] = '\0';
    return path[0] == '/';
}
