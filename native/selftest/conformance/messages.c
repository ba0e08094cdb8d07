/* Sending, receiving and replying, and what ends a wait. */
#include "checks.h"

#include <semaphore.h>

static char text[64];
static struct _msg_info info;

static receipt_t receive(int chid)
{
    receipt_t rcvid = MsgReceive(chid, text, sizeof text, &info);
    EXPECT(rcvid > 0, 1);
    return rcvid;
}

/* A timeout acts only in the state that it names, which shows the state. */
static void send_then_reply(void)
{
    struct pair pair = make_pair(0);
    struct sender unreceived = {.coid = pair.coid, .text = "a", .timeout_states = _NTO_TIMEOUT_SEND};
    struct sender unanswered = {.coid = pair.coid, .text = "b", .timeout_states = _NTO_TIMEOUT_REPLY};
    start_sending(&unanswered);
    start_sending(&unreceived);
    await_sender(&unreceived);
    EXPECT(unreceived.error, ETIMEDOUT);
    receive(pair.chid);
    EXPECT_TEXT(text, "b");
    await_sender(&unanswered);
    EXPECT(unanswered.error, ETIMEDOUT);
}

static void smaller_size_is_copied(void)
{
    struct pair pair = make_pair(0);
    struct sender sender = {.coid = pair.coid, .text = "message"};
    start_sending(&sender);
    receipt_t rcvid = MsgReceive(pair.chid, text, 3, &info);
    EXPECT_TEXT(text, "mes");
    EXPECT(info.msglen, 3);
    EXPECT(info.srcmsglen, 8);
    EXPECT(info.dstmsglen, 7);
    EXPECT(info.pid, getpid());
    EXPECT(info.coid, pair.coid);
    EXPECT(MsgReply(rcvid, 0, "a long reply", 13), 0);
    await_sender(&sender);
    EXPECT_TEXT(sender.reply, "a long ");
}

/* Nothing tells that a sender is queued, so the wait grows until the order is right. */
static void one_queue_by_priority(void)
{
    char order[4] = "";
    for (unsigned wait_ms = 5; wait_ms < 3000 && strcmp(order, "hpl") != 0; wait_ms *= 3) {
        struct pair pair = make_pair(0);
        struct sender low = {.coid = pair.coid, .text = "l", .priority = 8},
                      high = {.coid = pair.coid, .text = "h", .priority = 12};
        start_sending(&low);
        delay(wait_ms);
        MsgSendPulse(pair.coid, 10, 1, 0);
        start_sending(&high);
        delay(wait_ms);
        for (int i = 0; i < 3; i++) {
            receipt_t rcvid = MsgReceive(pair.chid, text, sizeof text, &info);
            order[i] = rcvid ? text[0] : 'p';
            if (rcvid)
                EXPECT(MsgReply(rcvid, info.priority, NULL, 0), 0);
        }
        await_sender(&low);
        await_sender(&high);
        EXPECT(high.status, 12);
    }
    EXPECT_TEXT(order, "hpl");
}

static void *reply_with_seven(void *rcvid)
{
    EXPECT(MsgReply(*(receipt_t *)rcvid, 7, NULL, 0), 0);
    return NULL;
}

static void any_thread_replies_once(void)
{
    struct pair pair = make_pair(0);
    struct sender first = {.coid = pair.coid, .text = "a"}, second = first;
    pthread_t other;
    start_sending(&first);
    receipt_t older = receive(pair.chid);
    start_sending(&second);
    receipt_t newer = receive(pair.chid);
    pthread_create(&other, NULL, reply_with_seven, &newer);
    pthread_join(other, NULL);
    await_sender(&second);
    EXPECT(second.status, 7);
    EXPECT(MsgReply(older, -5, NULL, 0), 0);
    await_sender(&first);
    EXPECT(first.status, -5);
    EXPECT_ERROR(MsgReply(older, 0, NULL, 0), ESRCH);
}

static void read_and_write_stop_at_the_end(void)
{
    struct pair pair = make_pair(0);
    struct sender sender = {.coid = pair.coid, .text = "message", .reply = "-------"};
    start_sending(&sender);
    receipt_t rcvid = receive(pair.chid);
    EXPECT(MsgRead(rcvid, text, sizeof text, 3), 5);
    EXPECT_TEXT(text, "sage");
    EXPECT(MsgRead(rcvid, text, sizeof text, 8), 0);
    EXPECT(MsgWrite(rcvid, "xyz", 3, 5), 2);
    MsgReply(rcvid, 0, "ab", 2);
    await_sender(&sender);
    EXPECT_TEXT(sender.reply, "ab---xy");
}

enum { LONG_SIZE = 3 << 20, PARTS = 100 };

static void *echo_in_parts(void *chid)
{
    static char data[LONG_SIZE];
    iov_t halves[2];
    SETIOV(&halves[0], data, 5);
    SETIOV(&halves[1], data + 5, 5);
    receipt_t rcvid = MsgReceivev(*(int *)chid, halves, 2, NULL);
    SETIOV(&halves[0], data + 10, 1000);
    SETIOV(&halves[1], data + 1010, LONG_SIZE);
    EXPECT(MsgReadv(rcvid, halves, 2, 10), LONG_SIZE - 10);
    SETIOV(&halves[1], data + 1010, LONG_SIZE - 1010);
    EXPECT(MsgWritev(rcvid, halves, 2, 10), LONG_SIZE - 10);
    SETIOV(&halves[0], data, 10);
    EXPECT(MsgReplyv(rcvid, 0, halves, 1), 0);
    return NULL;
}

static void long_messages_and_vectors(void)
{
    static char sent[LONG_SIZE], back[LONG_SIZE];
    iov_t parts[PARTS];
    pthread_t server;
    struct pair pair = make_pair(0);
    for (int i = 0; i < LONG_SIZE; i++)
        sent[i] = (char)(i % 251);
    for (int i = 0; i < PARTS; i++)
        SETIOV(&parts[i], back + i * 100, i < PARTS - 1 ? 100 : LONG_SIZE - i * 100);
    pthread_create(&server, NULL, echo_in_parts, &pair.chid);
    EXPECT(MsgSendsv(pair.coid, sent, sizeof sent, parts, PARTS), 0);
    pthread_join(server, NULL);
    EXPECT(memcmp(sent, back, sizeof sent), 0);
}

static void error_sends_no_data(void)
{
    struct pair pair = make_pair(0);
    struct sender sender = {.coid = pair.coid, .text = "a"};
    start_sending(&sender);
    EXPECT(MsgError(receive(pair.chid), ERESTART), 0);
    receipt_t rcvid = receive(pair.chid);
    EXPECT(MsgError(rcvid, EIO), 0);
    await_sender(&sender);
    EXPECT(sender.error, EIO);
    EXPECT_TEXT(sender.reply, "");
    EXPECT_ERROR(MsgError(rcvid, EIO), ESRCH);
    start_sending(&sender);
    MsgError(receive(pair.chid), EOK);
    await_sender(&sender);
    EXPECT(sender.status, 0);
}

static void signs_of_the_r_forms(void)
{
    struct pair pair = make_pair(0);
    struct sender sender = {.coid = pair.coid, .text = "a"};
    start_sending(&sender);
    receipt_t stale = receive(pair.chid);
    MsgReply(stale, 0, NULL, 0);
    await_sender(&sender);
    errno = EDOM;
    EXPECT(MsgSend_r(pair.coid + 99, "a", 1, NULL, 0), -EBADF);
    EXPECT(MsgError_r(stale, EIO), ESRCH);
    EXPECT(ChannelDestroy_r(99), EINVAL);
    EXPECT(errno, EDOM);
}

static void other_signs_of_the_r_forms(void)
{
    EXPECT(MsgReceive_r(99, text, sizeof text, NULL), -ESRCH);
    EXPECT(ConnectAttach_r(0, 0, 99, _NTO_SIDE_CHANNEL, 0), -ESRCH);
    EXPECT(ConnectDetach_r(_NTO_SIDE_CHANNEL + 99), EINVAL);
    EXPECT(MsgSendPulse_r(_NTO_SIDE_CHANNEL + 99, -1, 1, 0), EBADF);
}

static void *receive_until_the_end(void *chid)
{
    char message[64];
    EXPECT_ERROR(MsgReceive(*(int *)chid, message, sizeof message, NULL), ESRCH);
    return NULL;
}

static void a_channel_ends(void)
{
    struct pair pair = make_pair(0);
    struct sender sender = {.coid = pair.coid, .text = "a"};
    pthread_t receiver;
    start_sending(&sender);
    receive(pair.chid);
    pthread_create(&receiver, NULL, receive_until_the_end, &pair.chid);
    EXPECT(ChannelDestroy(pair.chid), 0);
    pthread_join(receiver, NULL);
    await_sender(&sender);
    EXPECT(sender.error, ESRCH);
    EXPECT_ERROR(ChannelDestroy(pair.chid), EINVAL);
    EXPECT(ConnectDetach(pair.coid), 0);
}

static int channel_ids[2];

/* Its own child outlives it, and must not keep its channel alive. */
static void serve_and_die(void)
{
    int chid = ChannelCreate(0);
    if (fork() == 0)
        pause();
    EXPECT(write(channel_ids[1], &chid, sizeof chid), sizeof chid);
    receive(chid);
    raise(SIGKILL);
}

static void a_server_dies(void)
{
    int chid;
    EXPECT(pipe(channel_ids), 0);
    pid_t server = in_child(serve_and_die);
    EXPECT(read(channel_ids[0], &chid, sizeof chid), sizeof chid);
    int coid = ConnectAttach(0, server, chid, _NTO_SIDE_CHANNEL, 0);
    EXPECT_ERROR(MsgSend(coid, "a", 1, NULL, 0), ESRCH);
    EXPECT_ERROR(MsgSend(coid, "a", 1, NULL, 0), EBADF);
}

static void a_signal_frees_a_client(void)
{
    struct pair pair = make_pair(0);
    struct sender sender = {.coid = pair.coid, .text = "a"};
    catch_signal(SIGUSR1);
    start_sending(&sender);
    receipt_t rcvid = receive(pair.chid);
    pthread_kill(sender.thread, SIGUSR1);
    await_sender(&sender);
    EXPECT(sender.error, EINTR);
    EXPECT_ERROR(MsgReply(rcvid, 0, NULL, 0), ESRCH);
}

static void the_server_hears_of_an_unblock(void)
{
    struct pair pair = make_pair(_NTO_CHF_UNBLOCK);
    struct sender signalled = {.coid = pair.coid, .text = "a"};
    struct sender timed = {.coid = pair.coid, .text = "b", .timeout_states = _NTO_TIMEOUT_REPLY};
    catch_signal(SIGUSR1);
    start_sending(&signalled);
    receipt_t rcvid = receive(pair.chid);
    pthread_kill(signalled.thread, SIGUSR1);
    struct _pulse pulse = next_pulse(pair.chid);
    EXPECT(pulse.code, _PULSE_CODE_UNBLOCK);
    EXPECT(RECEIPT_IN(pulse), rcvid);
    EXPECT(MsgInfo(rcvid, &info), 0);
    EXPECT(info.flags & _NTO_MI_UNBLOCK_REQ, _NTO_MI_UNBLOCK_REQ);
    MsgReply(rcvid, 3, NULL, 0);
    await_sender(&signalled);
    EXPECT(signalled.status, 3);
    start_sending(&timed);
    rcvid = receive(pair.chid);
    EXPECT(next_pulse(pair.chid).code, _PULSE_CODE_UNBLOCK);
    MsgError(rcvid, -1);
    await_sender(&timed);
    EXPECT(timed.error, ETIMEDOUT);
}

static void a_kernel_call_clears_a_timeout(void)
{
    struct pair pair = make_pair(0);
    TimerTimeout(CLOCK_MONOTONIC, _NTO_TIMEOUT_RECEIVE, NULL, NULL, NULL);
    EXPECT_ERROR(MsgReceive(pair.chid, text, sizeof text, NULL), ETIMEDOUT);
    set_timeout(_NTO_TIMEOUT_SEND, 1);
    MsgSendPulse(pair.coid, -1, 1, 0);
    EXPECT(TimerTimeout(CLOCK_MONOTONIC, 0, NULL, NULL, NULL), 0);
    set_timeout(_NTO_TIMEOUT_SEND, 1);
    EXPECT(TimerTimeout(CLOCK_MONOTONIC, 0, NULL, NULL, NULL) & _NTO_TIMEOUT_SEND, _NTO_TIMEOUT_SEND);
}

static void a_receiver_can_be_cancelled(void)
{
    struct pair pair = make_pair(0);
    pthread_t receiver;
    void *result;
    pthread_create(&receiver, NULL, receive_until_the_end, &pair.chid);
    pthread_cancel(receiver);
    pthread_join(receiver, &result);
    EXPECT(result == PTHREAD_CANCELED, 1);
    MsgSendPulse(pair.coid, -1, 5, 0);
    EXPECT(next_pulse(pair.chid).code, 5);
}

static void numbers_of_connections(void)
{
    struct pair pair = make_pair(0);
    EXPECT(pair.coid >= _NTO_SIDE_CHANNEL, 1);
    int coid = ConnectAttach(0, getpid(), pair.chid, 0, 0), fd = dup(STDOUT_FILENO);
    EXPECT(coid > STDERR_FILENO && coid < _NTO_SIDE_CHANNEL && coid != fd, 1);
    MsgSendPulse(coid, -1, 5, 0);
    EXPECT(next_pulse(pair.chid).code, 5);
}

static void the_first_channel_is_one(void)
{
    EXPECT(ChannelCreate(0), 1);
}

static void *post(void *semaphore)
{
    sem_post(semaphore);
    return NULL;
}

static void a_thread_needs_no_id(void)
{
    static sem_t ran;
    pthread_attr_t detached;
    sem_init(&ran, 0, 0);
    pthread_attr_init(&detached);
    pthread_attr_setdetachstate(&detached, PTHREAD_CREATE_DETACHED);
    EXPECT(pthread_create(NULL, &detached, post, &ran), EOK);
    EXPECT(sem_wait(&ran), 0);
}

static void constants(void)
{
    EXPECT(_IO_BASE, 256);
    EXPECT(_IO_MAX, 511);
    EXPECT(_PULSE_CODE_UNBLOCK, -32);
    EXPECT(_PULSE_CODE_DISCONNECT, -33);
    EXPECT(_PULSE_CODE_COIDDEATH, -35);
    EXPECT(_PULSE_CODE_MINAVAIL, 0);
    EXPECT(_PULSE_CODE_MAXAVAIL, 127);
    EXPECT(_NTO_SIDE_CHANNEL, 0x40000000);
    EXPECT(_NTO_CHF_UNBLOCK | _NTO_CHF_DISCONNECT | _NTO_CHF_COID_DISCONNECT | _NTO_CHF_FIXED_PRIORITY, 0x4b);
}

const struct check MESSAGE_CHECKS[] = {
    CHECK(send_then_reply),
    CHECK(smaller_size_is_copied),
    CHECK(one_queue_by_priority),
    CHECK(any_thread_replies_once),
    CHECK(read_and_write_stop_at_the_end),
    CHECK(long_messages_and_vectors),
    CHECK(error_sends_no_data),
    CHECK(signs_of_the_r_forms),
    CHECK(other_signs_of_the_r_forms),
    CHECK(a_channel_ends),
    CHECK(a_server_dies),
    CHECK(a_signal_frees_a_client),
    CHECK(the_server_hears_of_an_unblock),
    CHECK(a_kernel_call_clears_a_timeout),
    CHECK(a_receiver_can_be_cancelled),
    CHECK(numbers_of_connections),
    CHECK(the_first_channel_is_one),
    CHECK(a_thread_needs_no_id),
    CHECK(constants),
    {NULL, NULL},
};
