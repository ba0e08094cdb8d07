/* What the library must do beyond the conformance program: Linux's side of it, and the small calls. */
#include "../../../native/selftest/conformance/checks.h"

#include <atomic.h>
#include <libgen.h>
#include <mqueue.h>
#include <process.h>
#include <semaphore.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/procmgr.h>
#include <sys/syscall.h>
#include <sys/syspage.h>

static struct pair pair;

static void small_calls(void)
{
    char text[4];
    unsigned bits = 6;
    EXPECT(strlcpy(text, "abcdef", sizeof text), 6);
    EXPECT(strlcat(strcpy(text, "a"), "bcd", sizeof text), 4);
    EXPECT_TEXT(strupr(text), "ABC");
    EXPECT(atomic_clr_value(&bits, 2), 6);
    atomic_toggle(&bits, 5);
    EXPECT(atomic_add_value(&bits, 1), 1);
    uint64_t began = ClockCycles();
    EXPECT(delay(5), 0);
    EXPECT((ClockCycles() - began) * 1000 / SYSPAGE_ENTRY(qtime)->cycles_per_sec >= 5, 1);
    EXPECT_ERROR(ClockTime(CLOCK_REALTIME, &began, NULL), EPERM);
    EXPECT(ftruncate(shm_open(SHM_ANON, O_RDWR | O_CREAT, 0600), 10), 0);
    char name[48];
    snprintf(name, sizeof name, "/dev/sem/edge/%d", (int)getpid());
    EXPECT(sem_open(name, O_CREAT, 0600, 1) != SEM_FAILED && sem_unlink(name) == 0, 1);
    EXPECT(WEXITSTATUS(spawnlp(P_WAIT, "sh", "sh", "-c", "exit ${QNX_WORKBENCH_WORLD:+3}", NULL)), 3);
}

static void *report_priority(void *unused)
{
    struct sched_param parameters;
    int policy;
    pthread_getschedparam(0, &policy, &parameters);
    EXPECT(policy, SCHED_FIFO);
    EXPECT(parameters.sched_curpriority, 200);
    EXPECT(syscall(SYS_sched_getscheduler, 0), SCHED_OTHER);
    return unused;
}

static void priorities_are_recorded_and_never_applied(void)
{
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setinheritsched(&attributes, PTHREAD_EXPLICIT_SCHED);
    pthread_attr_setschedpolicy(&attributes, SCHED_FIFO);
    pthread_attr_setschedparam(&attributes, &(struct sched_param){.sched_priority = 200});
    EXPECT(pthread_create(&thread, &attributes, report_priority, NULL), EOK);
    pthread_join(thread, NULL);
    EXPECT(sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){.sched_priority = 200}), SCHED_RR);
    report_priority(NULL);
}

static void *give_back(void *argument)
{
    return argument;
}

static void an_id_fits_in_an_int(void)
{
    int ids[2] = {0, 7};
    void *result;
    EXPECT(pthread_create(&ids[0], NULL, give_back, ids), EOK);
    EXPECT(pthread_join(ids[0], &result), EOK);
    EXPECT(result == ids && ids[1] == 7, 1);
}

static void *use_own_numbers(void *unused)
{
    char name[16];
    EXPECT(pthread_setname_np(gettid(), "worker"), EOK);
    EXPECT(pthread_getname_np(pthread_self(), name, sizeof name), EOK);
    EXPECT_TEXT(name, "worker");
    EXPECT(pthread_setschedprio(gettid(), 30), EOK);
    EXPECT(setprio(0, 31), 30);
    EXPECT(pthread_setschedprio(1, 12), EOK);
    EXPECT(ClockTime(ClockId(0, (int)pthread_self()), NULL, &(uint64_t){0}), 0);
    return unused;
}

static void a_tid_is_a_threads_id(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, use_own_numbers, NULL);
    pthread_join(thread, NULL);
    EXPECT(getprio(0), 12);
}

static void *send_when_told(void *told)
{
    sem_wait(told);
    MsgSend(pair.coid, "a", 1, NULL, 0);
    return NULL;
}

/* libstdc++ starts a std::thread with the C library's own function. */
extern int plain_create(pthread_t *, void *, void *(*)(void *), void *) __asm__("pthread_create");

static void a_thread_of_another_library_takes_its_priority(void)
{
    pthread_t thread;
    sem_t told;
    struct _msg_info info;
    pair = make_pair(0);
    sem_init(&told, 0, 0);
    plain_create(&thread, NULL, send_when_told, &told);
    pthread_setschedprio(thread, 22);
    sem_post(&told);
    MsgReply(MsgReceive(pair.chid, &(char){0}, 1, &info), 0, NULL, 0);
    EXPECT(info.priority, 22);
    pthread_join(thread, NULL);
}

static void mutexes_take_what_qnxs_do(void)
{
    static pthread_mutex_t recursive = PTHREAD_RMUTEX_INITIALIZER, protected;
    pthread_mutexattr_t attributes;
    int ceiling;
    EXPECT(pthread_mutex_lock(&recursive) + pthread_mutex_trylock(&recursive), EOK);
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_PROTECT);
    EXPECT(pthread_mutexattr_setprioceiling(&attributes, 120), EOK);
    pthread_mutexattr_getprioceiling(&attributes, &ceiling);
    EXPECT(ceiling, 120);
    EXPECT(pthread_mutex_init(&protected, &attributes) + pthread_mutex_lock(&protected), EOK);
    EXPECT(pthread_mutex_trylock(&protected), EBUSY);
}

static void a_timers_id_is_an_int(void)
{
    int ids[2] = {0, 7};
    struct itimerspec time = {.it_value = {100, 0}};
    EXPECT(sizeof(timer_t), sizeof(int));
    EXPECT(timer_create(CLOCK_MONOTONIC, NULL, &ids[0]), 0);
    EXPECT(timer_settime(ids[0], 0, &time, NULL) + timer_gettime(ids[0], &time), 0);
    EXPECT(time.it_value.tv_sec > 0 && ids[1] == 7, 1);
    EXPECT(timer_delete(ids[0]), 0);
    EXPECT_ERROR(timer_delete(ids[0]), EINVAL);
}

static void a_queue_has_qnxs_size_of_message_and_sends_a_pulse(void)
{
    char name[48], text[4096];
    struct sigevent event;
    pair = make_pair(0);
    snprintf(name, sizeof name, "/edge/%d", (int)getpid());
    struct mq_attr sizes = {.mq_maxmsg = 60000, .mq_msgsize = 64};
    EXPECT(mq_open(name, O_CREAT | O_RDWR, 0600, &sizes) != -1 && mq_unlink(name) == 0, 1);
    mqd_t queue = mq_open(name, O_CREAT | O_RDWR, 0600, NULL);
    mq_unlink(name);
    SIGEV_PULSE_INIT(&event, pair.coid, 10, 4, 44);
    EXPECT(mq_notify(queue, &event) + mq_send(queue, "abc", 3, 0), 0);
    EXPECT(next_pulse(pair.chid).value.sival_int, 44);
    EXPECT(mq_receive(queue, text, sizeof text, NULL), 3);
    EXPECT_ERROR(mq_timedreceive_monotonic(queue, text, sizeof text, NULL, &(struct timespec){1, 0}),
                 ETIMEDOUT);
}

static void a_closed_connection_takes_nothing(void)
{
    int coid = ConnectAttach(0, 0, ChannelCreate(0), 0, 0);
    EXPECT(MsgSendPulse(coid, -1, 1, 0) + close(coid), 0);
    EXPECT_ERROR(MsgSendPulse(coid, -1, 1, 0), EBADF);
}

static int is_set;

static void *set_and_wake(void *unused)
{
    pthread_sleepon_lock();
    is_set = 1;
    pthread_sleepon_signal(&is_set);
    pthread_sleepon_unlock();
    return unused;
}

static void sleepon(void)
{
    pthread_t waker;
    pthread_sleepon_lock();
    EXPECT(pthread_sleepon_timedwait(&is_set, MILLISECOND), ETIMEDOUT);
    pthread_create(&waker, NULL, set_and_wake, NULL);
    while (!is_set)
        pthread_sleepon_wait(&is_set);
    pthread_sleepon_unlock();
    pthread_join(waker, NULL);
}

static void send_a_pulse(int number)
{
    MsgSendPulse(pair.coid, -1, 7, number);
}

static void a_handler_can_call_during_a_call(void)
{
    struct sender sender = {.text = "a"};
    char text[8];
    pair = make_pair(0);
    sender.coid = pair.coid;
    signal(SIGUSR1, send_a_pulse);
    start_sending(&sender);
    MsgReceive(pair.chid, text, sizeof text, NULL);
    pthread_kill(sender.thread, SIGUSR1);
    EXPECT(next_pulse(pair.chid).code, 7);
    await_sender(&sender);
    EXPECT(sender.error, EINTR);
}

static void *receive_for_ever(void *unused)
{
    next_pulse(pair.chid);
    return unused;
}

static void a_cancelled_receiver_loses_nothing(void)
{
    pair = make_pair(0);
    for (int round = 0; round < 500; round++) {
        pthread_t receiver;
        void *result;
        pthread_create(&receiver, NULL, receive_for_ever, NULL);
        nanospin_ns((unsigned long)round * 1000);
        pthread_cancel(receiver);
        MsgSendPulse(pair.coid, -1, 1, round);
        pthread_join(receiver, &result);
        if (result == PTHREAD_CANCELED)
            EXPECT(next_pulse(pair.chid).value.sival_int, round);
    }
}

static sigjmp_buf escape;

static void jump(int number)
{
    siglongjmp(escape, number);
}

static void a_handler_can_jump_out_of_a_call(void)
{
    static int round;
    pair = make_pair(0);
    signal(SIGALRM, jump);
    for (round = 0; round < 10; round++)
        if (!sigsetjmp(escape, 1)) {
            ualarm(2000, 0);
            next_pulse(pair.chid);
        }
    signal(SIGALRM, SIG_DFL);
    alarm(30);
    MsgSendPulse(pair.coid, -1, 8, 0);
    EXPECT(next_pulse(pair.chid).code, 8);
}

static void serve_as_a_daemon(void)
{
    struct sigevent event;
    timer_t timer;
    int chid = name_attach(NULL, "daemon", 0)->chid;
    SIGEV_PULSE_INIT(&event, ConnectAttach(0, 0, chid, _NTO_SIDE_CHANNEL, 0), 10, 9, 0);
    timer_create(CLOCK_MONOTONIC, &event, &timer);
    procmgr_daemon(3, 0);
    alarm(30);
    for (int fd = 3; fd < 1024; fd++)
        close(fd);
    rcvid_t rcvid = MsgReceive(chid, &(char){0}, 1, NULL);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL);
    MsgReply(rcvid, next_pulse(chid).code, NULL, 0);
}

static void a_daemon_releases_its_parent_and_keeps_its_name_and_timer(void)
{
    int status;
    waitpid(in_child(serve_as_a_daemon), &status, 0);
    EXPECT(WEXITSTATUS(status), 3);
    EXPECT(MsgSend(name_open("daemon", 0), "a", 1, NULL, 0), 9);
}

static void receive_and_exec(void)
{
    char text[8];
    MsgReceive(name_attach(NULL, "replaced", 0)->chid, text, sizeof text, NULL);
    execlp("sleep", "sleep", "600", NULL);
}

static void an_exec_ends_a_channel(void)
{
    int coid;
    in_child(receive_and_exec);
    while ((coid = name_open("replaced", 0)) == -1)
        delay(1);
    EXPECT_ERROR(MsgSend(coid, "a", 1, NULL, 0), ESRCH);
}

static void bounds_and_bad_arguments(void)
{
    void *unreadable = mmap(NULL, 65 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANON, -1, 0);
    int sent = 0;
    pair = make_pair(0);
    EXPECT_ERROR(MsgSend(pair.coid, unreadable, 65 << 20, NULL, 0), EMSGSIZE);
    EXPECT_ERROR(MsgSend(pair.coid, unreadable, 8, NULL, 0), EFAULT);
    EXPECT_ERROR(MsgSend(STDOUT_FILENO, "a", 1, NULL, 0), EBADF);
    EXPECT(name_attach(NULL, "../escape", 0) ? EOK : errno, EINVAL);
    EXPECT_ERROR(resmgr_attach(dispatch_create(), NULL, "/dev/../etc/x", _FTYPE_ANY, 0, NULL, NULL, NULL),
                 EINVAL);
    while (MsgSendPulse(pair.coid, -1, 1, sent) == 0)
        sent++;
    EXPECT(errno, EAGAIN);
    EXPECT(sent, 65536);
}

static int answer_with_type(message_context_t *context, int type, unsigned flags, void *handle)
{
    (void)flags, (void)handle;
    return MsgReply(context->rcvid, type, NULL, 0);
}

static void a_pool_can_be_destroyed(void)
{
    uint16_t type = 0x1234;
    dispatch_t *dispatch = dispatch_create();
    message_attach(dispatch, &(message_attr_t){.flags = MSG_FLAG_DEFAULT_FUNC}, 0, 0, answer_with_type, NULL);
    thread_pool_attr_t attributes = {dispatch,
                                     dispatch_block,
                                     dispatch_unblock,
                                     dispatch_handler,
                                     dispatch_context_alloc,
                                     dispatch_context_free,
                                     .lo_water = 3,
                                     .hi_water = 4,
                                     .maximum = 5};
    thread_pool_t *pool = thread_pool_create(&attributes, 0);
    EXPECT(thread_pool_start(pool), 0);
    EXPECT(MsgSend(message_connect(dispatch, MSG_FLAG_SIDE_CHANNEL), &type, sizeof type, NULL, 0), type);
    EXPECT(thread_pool_destroy(pool), 0);
    EXPECT(dispatch_destroy(dispatch), 0);
}

const struct check PULSE_CHECKS[1], FILE_CHECKS[1], MESSAGE_CHECKS[] = {
    CHECK(small_calls),
    CHECK(priorities_are_recorded_and_never_applied),
    CHECK(an_id_fits_in_an_int),
    CHECK(sleepon),
    CHECK(a_handler_can_call_during_a_call),
    CHECK(a_cancelled_receiver_loses_nothing),
    CHECK(a_handler_can_jump_out_of_a_call),
    CHECK(a_daemon_releases_its_parent_and_keeps_its_name_and_timer),
    CHECK(a_tid_is_a_threads_id),
    CHECK(a_thread_of_another_library_takes_its_priority),
    CHECK(mutexes_take_what_qnxs_do),
    CHECK(a_timers_id_is_an_int),
    CHECK(a_queue_has_qnxs_size_of_message_and_sends_a_pulse),
    CHECK(a_closed_connection_takes_nothing),
    CHECK(an_exec_ends_a_channel),
    CHECK(bounds_and_bad_arguments),
    CHECK(a_pool_can_be_destroyed),
    {NULL, NULL},
};
