#include "checks.h"

void expect(const char *what, long seen, long wanted)
{
    if (seen == wanted)
        return;
    printf("differs: %s gave %ld, not %ld\n", what, seen, wanted);
    exit(1);
}

void expect_text(const char *what, const char *seen, const char *wanted)
{
    if (strcmp(seen, wanted) == 0)
        return;
    printf("differs: %s is \"%.40s\", not \"%s\"\n", what, seen, wanted);
    exit(1);
}

void skip(const char *reason)
{
    printf("skipped: %s\n", reason);
    exit(0);
}

struct pair make_pair(unsigned flags)
{
    int chid = ChannelCreate(flags), coid = ConnectAttach(0, 0, chid, _NTO_SIDE_CHANNEL, 0);
    EXPECT(chid != -1 && coid != -1 ? EOK : errno, EOK);
    return (struct pair){chid, coid};
}

void set_timeout(int states, uint64_t nanoseconds)
{
    EXPECT(TimerTimeout(CLOCK_MONOTONIC, states, NULL, &nanoseconds, NULL) != -1, 1);
}

struct _pulse next_pulse(int chid)
{
    struct _pulse pulse;
    EXPECT(MsgReceive(chid, &pulse, sizeof pulse, NULL), 0);
    return pulse;
}

static void do_nothing(int number)
{
    (void)number;
}

void catch_signal(int number)
{
    struct sigaction action;
    memset(&action, 0, sizeof action);
    action.sa_handler = do_nothing;
    sigaction(number, &action, NULL);
}

pid_t in_child(void (*run)(void))
{
    pid_t child = fork();
    if (child == 0) {
        run();
        exit(0);
    }
    return child;
}

void expect_success(pid_t child)
{
    int status;
    waitpid(child, &status, 0);
    /* A child that differs has said how. */
    if (WIFEXITED(status) && WEXITSTATUS(status) == 1)
        exit(1);
    EXPECT(status, 0);
}

static void *send_text(void *address)
{
    struct sender *sender = address;
    if (sender->priority)
        EXPECT(pthread_setschedprio(pthread_self(), sender->priority), EOK);
    if (sender->timeout_states)
        set_timeout(sender->timeout_states, 10 * MILLISECOND);
    sender->status = MsgSend(sender->coid, sender->text, strlen(sender->text) + 1, sender->reply,
                             sizeof sender->reply - 1);
    sender->error = sender->status == -1 ? errno : EOK;
    return NULL;
}

void start_sending(struct sender *sender)
{
    EXPECT(pthread_create(&sender->thread, NULL, send_text, sender), EOK);
}

void await_sender(struct sender *sender)
{
    EXPECT(pthread_join(sender->thread, NULL), EOK);
}
