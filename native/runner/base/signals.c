#include "signals.h"

#define ENDS(name) {name, #name, false}
#define DUMPS(name) {name, #name, true}

static const struct {
    int number;
    const char *name;
    bool dumps_core;
} signals[] = {
    DUMPS(SIGABRT), DUMPS(SIGBUS),  DUMPS(SIGFPE),  DUMPS(SIGILL),  DUMPS(SIGQUIT), DUMPS(SIGSEGV),
    DUMPS(SIGSYS),  DUMPS(SIGTRAP), DUMPS(SIGXCPU), DUMPS(SIGXFSZ), ENDS(SIGALRM),  ENDS(SIGHUP),
    ENDS(SIGINT),   ENDS(SIGKILL),  ENDS(SIGPIPE),  ENDS(SIGPOLL),  ENDS(SIGPROF),  ENDS(SIGTERM),
    ENDS(SIGUSR1),  ENDS(SIGUSR2),  ENDS(SIGVTALRM),
    {SIGSTOP, "SIGSTOP", false},    {SIGCONT, "SIGCONT", false},
#ifdef SIGEMT
    DUMPS(SIGEMT),
#endif
#ifdef SIGPWR
    ENDS(SIGPWR),
#endif
};

const char *signal_name(int number)
{
    static char unnamed[16];
    for (size_t i = 0; i < COUNT(signals); i++)
        if (signals[i].number == number)
            return signals[i].name;
    snprintf(unnamed, sizeof unnamed, "SIG%d", number);
    return unnamed;
}

int signal_number(const char *name)
{
    for (size_t i = 0; name && i < COUNT(signals); i++)
        if (strcmp(signals[i].name, name) == 0)
            return signals[i].number;
    return 0;
}

bool signal_dumps_core(int number)
{
    for (size_t i = 0; i < COUNT(signals); i++)
        if (signals[i].number == number)
            return signals[i].dumps_core;
    return false;
}

void restore_default_signals(void)
{
    for (size_t i = 0; i < COUNT(signals); i++)
        signal(signals[i].number, SIG_DFL);
    signal(SIGCHLD, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}
