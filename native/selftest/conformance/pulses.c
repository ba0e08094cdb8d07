/* Pulses, names, events and timers. */
#include "checks.h"

static char name[48];

static void a_pulse_has_no_rcvid(void)
{
    struct pair pair = make_pair(0);
    struct _msg_info info = {.pid = -7};
    struct _pulse pulse;
    MsgSendPulse(pair.coid, -1, 3, 44);
    EXPECT(MsgReceivePulse(pair.chid, &pulse, sizeof pulse, &info), 0);
    EXPECT(info.pid, -7);
    EXPECT(pulse.type | pulse.subtype, 0);
    EXPECT(pulse.code, 3);
    EXPECT(pulse.value.sival_int, 44);
    MsgSendPulse(pair.coid, -1, 3, 44);
    EXPECT_ERROR(MsgReceive(pair.chid, &pulse, 4, NULL), EFAULT);
}

static void a_pulse_never_blocks(void)
{
    struct pair pair = make_pair(0);
    for (int i = 0; i < 1000; i++)
        EXPECT(MsgSendPulse(pair.coid, 10, 1, i), 0);
    for (int i = 0; i < 1000; i++)
        EXPECT(next_pulse(pair.chid).value.sival_int, i);
}

static void priorities_of_pulses(void)
{
    struct pair pair = make_pair(_NTO_CHF_FIXED_PRIORITY);
    EXPECT(pthread_setschedprio(pthread_self(), 12), EOK);
    MsgSendPulse(pair.coid, 0, 4, 0);
    MsgSendPulse(pair.coid, 1, 5, 0);
    MsgSendPulse(pair.coid, 11, 3, 0);
    MsgSendPulse(pair.coid, -1, 2, 0);
    MsgSendPulse(pair.coid, 13, 1, 0);
    for (int code = 1; code <= 5; code++)
        EXPECT(next_pulse(pair.chid).code, code);
}

static void connect_twice(void)
{
    int first = name_open(name, 0), second = name_open(name, 0);
    EXPECT(first >= _NTO_SIDE_CHANNEL, 1);
    MsgSendPulse(first, -1, 1, 0);
    EXPECT(MsgSend(first, "a", 2, NULL, 0), 0);
    name_close(first);
    EXPECT(MsgSend(second, "b", 2, NULL, 0), 0);
}

static name_attach_t *attach_name(void)
{
    snprintf(name, sizeof name, "conformance-%d", (int)getpid());
    name_attach_t *attached = name_attach(NULL, name, 0);
    if (!attached && errno == EPERM)
        skip("this user may not attach a name");
    EXPECT(attached ? EOK : errno, EOK);
    return attached;
}

/* It also shows that name_open sends nothing, and that a process has one scoid. */
static void disconnect_comes_with_the_last_connection(void)
{
    name_attach_t *attached = attach_name();
    pid_t client = in_child(connect_twice);
    int scoid = next_pulse(attached->chid).scoid;
    for (const char *wanted = "ab"; *wanted; wanted++) {
        char text[sizeof(struct _pulse)];
        struct _msg_info info;
        receipt_t rcvid = MsgReceive(attached->chid, text, sizeof text, &info);
        EXPECT(text[0], *wanted);
        EXPECT(info.scoid, scoid);
        EXPECT(info.pid, client);
        MsgReply(rcvid, 0, NULL, 0);
    }
    struct _pulse pulse = next_pulse(attached->chid);
    EXPECT(pulse.code, _PULSE_CODE_DISCONNECT);
    EXPECT(pulse.scoid, scoid);
    EXPECT(ConnectDetach(scoid), 0);
    expect_success(client);
}

static void a_name_hears_of_dead_connections_and_unblocks(void)
{
    name_attach_t *attached = attach_name();
    struct pair other = make_pair(0);
    ChannelDestroy(other.chid);
    struct _pulse pulse = next_pulse(attached->chid);
    EXPECT(pulse.code, _PULSE_CODE_COIDDEATH);
    EXPECT(pulse.value.sival_int, other.coid);
    int coid = ConnectAttach(0, 0, attached->chid, _NTO_SIDE_CHANNEL, 0);
    struct sender sender = {.coid = coid, .text = "a", .timeout_states = _NTO_TIMEOUT_REPLY};
    start_sending(&sender);
    receipt_t rcvid = MsgReceive(attached->chid, &pulse, sizeof pulse, NULL);
    EXPECT(next_pulse(attached->chid).code, _PULSE_CODE_UNBLOCK);
    MsgError(rcvid, EINTR);
    await_sender(&sender);
}

static void a_name_is_attached_once(void)
{
    name_attach_t *attached = attach_name();
    EXPECT(name_attach(NULL, name, 0) ? EOK : errno, EEXIST);
    EXPECT(name_detach(attached, 0), 0);
    EXPECT_ERROR(name_open(name, 0), ENOENT);
}

static pid_t server;
static int server_chid;

static void hand_over_events(void)
{
    struct pair own = make_pair(0);
    struct sigevent events[3];
    int coid = ConnectAttach(0, server, server_chid, _NTO_SIDE_CHANNEL, 0);
    for (int i = 0; i < 3; i++)
        SIGEV_PULSE_INIT(&events[i], own.coid, 10, i, 100);
    SIGEV_MAKE_UPDATEABLE(&events[1]);
    EXPECT(MsgRegisterEvent(&events[0], coid), 0);
    EXPECT(MsgRegisterEvent(&events[1], -1), 0);
    /* This one is for another server: the client itself. */
    EXPECT(MsgRegisterEvent(&events[2], own.coid), 0);
    EXPECT(MsgSend(coid, events, sizeof events, NULL, 0), 0);
    EXPECT(next_pulse(own.chid).value.sival_int, 100);
    EXPECT(next_pulse(own.chid).value.sival_int, 200);
}

static void an_event_is_delivered_after_the_reply(void)
{
    struct sigevent events[3];
    server = getpid();
    server_chid = ChannelCreate(0);
    pid_t client = in_child(hand_over_events);
    receipt_t rcvid = MsgReceive(server_chid, events, sizeof events, NULL);
    MsgReply(rcvid, 0, NULL, 0);
    EXPECT_ERROR(MsgDeliverEvent(rcvid, &events[2]), EACCES);
    EXPECT(MsgVerifyEvent(rcvid, &events[0]), 0);
    events[0].sigev_value.sival_int = events[1].sigev_value.sival_int = 200;
    EXPECT(MsgDeliverEvent(rcvid, &events[0]), 0);
    EXPECT(MsgDeliverEvent(rcvid, &events[1]), 0);
    expect_success(client);
}

static void hand_over_a_plain_event(void)
{
    struct sigevent event;
    sigset_t awaited;
    int number;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    sigprocmask(SIG_BLOCK, &awaited, NULL);
    SIGEV_SIGNAL_INIT(&event, SIGUSR1);
    MsgSend(ConnectAttach(0, server, server_chid, _NTO_SIDE_CHANNEL, 0), &event, sizeof event, NULL, 0);
    EXPECT(sigwait(&awaited, &number), EOK);
}

static void an_unregistered_event_is_delivered(void)
{
    struct sigevent event;
    server = getpid();
    server_chid = ChannelCreate(0);
    pid_t client = in_child(hand_over_a_plain_event);
    receipt_t rcvid = MsgReceive(server_chid, &event, sizeof event, NULL);
    MsgReply(rcvid, 0, NULL, 0);
    EXPECT_ERROR(MsgDeliverEvent(rcvid, &event), EOK);
    expect_success(client);
}

static void a_timer_sends_pulses(void)
{
    struct pair pair = make_pair(0);
    struct itimerspec every = {.it_value = {0, 2 * MILLISECOND}, .it_interval = {0, 2 * MILLISECOND}}, left;
    struct sigevent event;
    struct timespec began, ended;
    timer_t timer;
    SIGEV_PULSE_INIT(&event, pair.coid, SIGEV_PULSE_PRIO_INHERIT, 9, 77);
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    clock_gettime(CLOCK_MONOTONIC, &began);
    EXPECT(timer_settime(timer, 0, &every, NULL), 0);
    for (int i = 0; i < 5; i++)
        EXPECT(next_pulse(pair.chid).value.sival_int, 77);
    clock_gettime(CLOCK_MONOTONIC, &ended);
    EXPECT(timespec2nsec(&ended) - timespec2nsec(&began) >= 9 * MILLISECOND, 1);
    EXPECT(timer_gettime(timer, &left), 0);
    EXPECT(left.it_interval.tv_nsec, 2 * MILLISECOND);
    EXPECT(timer_delete(timer), 0);
    EXPECT_ERROR(timer_gettime(timer, &left), EINVAL);
}

const struct check PULSE_CHECKS[] = {
    CHECK(a_pulse_has_no_rcvid),
    CHECK(a_pulse_never_blocks),
    CHECK(priorities_of_pulses),
    CHECK(disconnect_comes_with_the_last_connection),
    CHECK(a_name_hears_of_dead_connections_and_unblocks),
    CHECK(a_name_is_attached_once),
    CHECK(an_event_is_delivered_after_the_reply),
    CHECK(an_unregistered_event_is_delivered),
    CHECK(a_timer_sends_pulses),
    {NULL, NULL},
};
