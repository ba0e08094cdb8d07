/* A resource manager, as its clients see it. */
#include "device.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

static char text[64];
static int fd;

static void open_device(void)
{
    start_device();
    EXPECT((fd = open(device_path, O_RDWR)) == -1 ? errno : EOK, EOK);
}

static struct device_counts count(void)
{
    struct device_counts counts = {0};
    EXPECT(devctl(fd, DEVICE_COUNT, &counts, sizeof counts, NULL), EOK);
    return counts;
}

#define AWAIT(condition) while (!(condition)) delay(1)

static void plain_files_reach_the_driver(void)
{
    struct stat status;
    open_device();
    FILE *file = fopen(device_path, "w");
    EXPECT(file && fputs("hello", file) >= 0 && fclose(file) == 0, 1);
    EXPECT(read(fd, text, sizeof text), 5);
    EXPECT_TEXT(text, "hello");
    EXPECT_ERROR(write(fd, (char[100]){0}, 100), EMSGSIZE);
    AWAIT(count().opens == 1);
    EXPECT(stat(device_path, &status), 0);
    EXPECT(status.st_size, 123);
    EXPECT(status.st_mode & 0777, 0640);
    EXPECT(lseek(fd, -3, SEEK_END), 120);
    EXPECT_ERROR(read(open(device_path, O_WRONLY), text, 1), EBADF);
}

static void devctl_carries_data_and_a_result(void)
{
    int number = 21, result = 0;
    open_device();
    EXPECT(devctl(fd, DEVICE_DOUBLE, &number, sizeof number, &result), EOK);
    EXPECT(number, 42);
    EXPECT(result, 5);
    EXPECT(devctl(fd, __DION(_DCMD_MISC, 99), NULL, 0, NULL), ENOTTY);
}

static void *read_a_line(void *error)
{
    *(int *)error = read(fd, text, sizeof text) == -1 ? errno : EOK;
    return NULL;
}

static void a_read_waits_for_a_write_on_the_same_descriptor(void)
{
    pthread_t reader;
    int error;
    open_device();
    pthread_create(&reader, NULL, read_a_line, &error);
    AWAIT(count().held == 1);
    EXPECT(write(fd, "late", 4), 4);
    pthread_join(reader, NULL);
    EXPECT_TEXT(text, "late");
    fcntl(fd, F_SETFL, O_NONBLOCK);
    EXPECT_ERROR(read(fd, text, sizeof text), EAGAIN);
}

static void a_signal_or_a_timeout_ends_a_read(void)
{
    pthread_t reader;
    int error;
    open_device();
    catch_signal(SIGUSR1);
    pthread_create(&reader, NULL, read_a_line, &error);
    AWAIT(count().held == 1);
    pthread_kill(reader, SIGUSR1);
    pthread_join(reader, NULL);
    EXPECT(error, EINTR);
    set_timeout(_NTO_TIMEOUT_REPLY, 200 * MILLISECOND);
    EXPECT_ERROR(read(fd, text, sizeof text), ETIMEDOUT);
    EXPECT(count().held, 0);
}

static void a_close_ends_a_read_of_another_thread(void)
{
    pthread_t reader;
    int error;
    open_device();
    pthread_create(&reader, NULL, read_a_line, &error);
    AWAIT(count().held == 1);
    close(fd);
    pthread_join(reader, NULL);
    EXPECT(error, EBADF);
}

static void *write_soon(void *unused)
{
    delay(20);
    EXPECT(write(fd, "x", 1), 1);
    return unused;
}

static void poll_waits_for_the_driver(void)
{
    pthread_t writer;
    open_device();
    struct pollfd polled = {.fd = fd, .events = POLLIN | POLLOUT};
    EXPECT(poll(&polled, 1, 0), 1);
    EXPECT(polled.revents, POLLOUT);
    polled.events = POLLIN;
    pthread_create(&writer, NULL, write_soon, NULL);
    EXPECT(poll(&polled, 1, -1), 1);
    EXPECT(polled.revents & POLLIN ? 1 : 0, 1);
    pthread_join(writer, NULL);
}

static void ionotify_sends_a_pulse(void)
{
    struct sigevent event;
    open_device();
    struct pair own = make_pair(0);
    SIGEV_PULSE_INIT(&event, own.coid, 10, 6, 0);
    EXPECT(MsgRegisterEvent(&event, fd), 0);
    EXPECT(ionotify(fd, _NOTIFY_ACTION_POLLARM, _NOTIFY_COND_INPUT, &event), 0);
    EXPECT(write(fd, "x", 1), 1);
    EXPECT(next_pulse(own.chid).code, 6);
    EXPECT(ionotify(fd, _NOTIFY_ACTION_POLL, _NOTIFY_COND_INPUT, &event), _NOTIFY_COND_INPUT);
}

static void a_descriptor_takes_pulses(void)
{
    struct sigevent event;
    timer_t timer;
    open_device();
    EXPECT(MsgSendPulse(fd, -1, DEVICE_PULSE, 1), 0);
    SIGEV_PULSE_INIT(&event, fd, 10, DEVICE_PULSE, 4);
    EXPECT(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value = {0, 1}}, NULL);
    AWAIT(count().pulses == 5);
}

static void a_descriptor_takes_messages(void)
{
    uint16_t type = DEVICE_PRIVATE;
    open_device();
    EXPECT(MsgSend(fd, &type, sizeof type, NULL, 0), 99);
    AWAIT(count().pulses == 3);
    type++;
    EXPECT_ERROR(MsgSend(fd, &type, sizeof type, NULL, 0), ENOSYS);
}

static void *meet(void *unused)
{
    EXPECT(devctl(fd, DEVICE_MEET, NULL, 0, NULL), EOK);
    return unused;
}

static void a_pool_grows(void)
{
    pthread_t other;
    open_device();
    pthread_create(&other, NULL, meet, NULL);
    meet(NULL);
    pthread_join(other, NULL);
}

static void a_driver_dies_and_comes_back(void)
{
    open_device();
    EXPECT(devctl(fd, DEVICE_DIE, NULL, 0, NULL), ESRCH);
    EXPECT_ERROR(write(fd, "x", 1), EBADF);
    AWAIT(access(device_path, F_OK) == -1);
    EXPECT_ERROR(open(device_path, O_RDWR), ENOENT);
    open_device();
    EXPECT(count().opens, 1);
}

const struct check FILE_CHECKS[] = {
    CHECK(plain_files_reach_the_driver),
    CHECK(devctl_carries_data_and_a_result),
    CHECK(a_read_waits_for_a_write_on_the_same_descriptor),
    CHECK(a_signal_or_a_timeout_ends_a_read),
    CHECK(a_close_ends_a_read_of_another_thread),
    CHECK(poll_waits_for_the_driver),
    CHECK(ionotify_sends_a_pulse),
    CHECK(a_descriptor_takes_pulses),
    CHECK(a_descriptor_takes_messages),
    CHECK(a_pool_grows),
    CHECK(a_driver_dies_and_comes_back),
    {NULL, NULL},
};
