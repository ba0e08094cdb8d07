/* Plays the device for the clients in this folder: `device MODE LINK` serves a raw pty that LINK points to.
 *
 * These modes answer requests, and answer alike in every run:
 *   modbus      Modbus RTU function 3, for any unit.
 *   voltmeter   "MEAS 2\n" is answered by "2,+03.702*XX\n".
 *   bootloader  STX, number, 64 bytes and a CRC are answered by ACK or NAK, the number and its complement.
 * These modes send unasked, with readings that differ from run to run:
 *   frames      0xA5, a counter, three big-endian 16-bit axes and a byte that makes the sum zero.
 *   nmea        "$SDDPT,12.3,0.5*XX\r\n".
 *   samples     "2048*XX\n".
 *   messages    A big-endian 16-bit length, that much text, and the text's CRC.
 * XX is the exclusive or of the text before the star, without the dollar sign. Every CRC is Modbus's. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

enum { SEND_PERIOD_MS = 10, REQUEST_GAP_MS = 80, BACKLOG_LIMIT = 256 };

static int master, slave;
static volatile sig_atomic_t stopping;

static void stop(int number)
{
    (void)number;
    stopping = 1;
}

static void die(const char *what)
{
    perror(what);
    exit(1);
}

/* A serial line does not wait for its listener, so what does not fit is dropped. */
static void transmit(const void *data, size_t size)
{
    if (write(master, data, size) < 0 && errno != EAGAIN && errno != EINTR)
        die("write");
}

static void transmit_line(const char *start, const char *text, const char *end)
{
    char line[64];
    unsigned check = 0;
    for (const char *c = text; *c; c++)
        check ^= (unsigned char)*c;
    transmit(line, snprintf(line, sizeof line, "%s%s*%02X%s", start, text, check, end));
}

/* The result is zero for data that ends in its own CRC. */
static unsigned crc16(const unsigned char *data, size_t size)
{
    unsigned crc = 0xFFFF;
    while (size--) {
        crc ^= *data++;
        for (int bit = 0; bit < 8; bit++)
            crc = crc & 1 ? (crc >> 1) ^ 0xA001 : crc >> 1;
    }
    return crc;
}

static void append_crc(unsigned char *data, size_t size)
{
    unsigned crc = crc16(data, size);
    data[size] = crc & 0xFF;
    data[size + 1] = crc >> 8;
}

/* Each function that answers returns how many bytes it used, which is 0 while the request is incomplete. */
static size_t answer_modbus(const unsigned char *request, size_t size)
{
    if (size < 8)
        return 0;
    unsigned count = request[4] << 8 | request[5];
    if (crc16(request, 8) != 0 || request[1] != 3 || count > 16)
        return 1;
    unsigned char reply[40] = {request[0], 3, 2 * count};
    for (unsigned i = 0; i < count; i++) {
        unsigned value = 1000 * request[0] + 37 * (request[3] + i + 1);
        reply[3 + 2 * i] = value >> 8;
        reply[4 + 2 * i] = value & 0xFF;
    }
    append_crc(reply, 3 + 2 * count);
    transmit(reply, 5 + 2 * count);
    return 8;
}

static size_t answer_voltmeter(const unsigned char *request, size_t size)
{
    const unsigned char *end = memchr(request, '\n', size);
    if (!end)
        return 0;
    if (end - request == 6 && memcmp(request, "MEAS ", 5) == 0 && request[5] >= '0' && request[5] <= '7') {
        char text[32];
        snprintf(text, sizeof text, "%c,%+07.3f", request[5], 1.234 * (request[5] - '0' + 1));
        transmit_line("", text, "\n");
    }
    return end - request + 1;
}

static size_t answer_bootloader(const unsigned char *block, size_t size)
{
    static int last = -1;
    if (block[0] != 0x02)
        return 1;
    if (size < 68)
        return 0;
    /* Block 0 starts an upload, and the last block comes again when its acknowledgement was lost. */
    int good = crc16(block, 68) == 0 && (block[1] == 0 || block[1] == last || block[1] == last + 1);
    if (good)
        last = block[1];
    unsigned char reply[3] = {good ? 0x06 : 0x15, block[1], ~block[1]};
    transmit(reply, sizeof reply);
    return 68;
}

static void send_frame(void)
{
    static unsigned char counter;
    unsigned char frame[9] = {0xA5, counter++};
    for (int axis = 0; axis < 3; axis++) {
        int value = 300 * (axis + 1) + rand() % 90;
        frame[2 + 2 * axis] = value >> 8;
        frame[3 + 2 * axis] = value & 0xFF;
    }
    for (int i = 0; i < 8; i++)
        frame[8] -= frame[i];
    transmit(frame, sizeof frame);
}

static void send_nmea(void)
{
    char text[32];
    snprintf(text, sizeof text, "SDDPT,%.1f,0.5", 8 + rand() % 60 / 10.0);
    transmit_line("$", text, "\r\n");
}

static void send_sample(void)
{
    char text[16];
    snprintf(text, sizeof text, "%d", 1900 + rand() % 300);
    transmit_line("", text, "\n");
}

static void send_message(void)
{
    unsigned char message[48] = {0};
    message[1] = snprintf((char *)message + 2, 40, "badge %d at door %d", rand() % 20000, 1 + rand() % 4);
    append_crc(message + 2, message[1]);
    transmit(message, message[1] + 4);
}

static const struct mode {
    const char *name;
    size_t (*answer)(const unsigned char *, size_t);
    void (*send)(void);
} modes[] = {
    {"modbus", answer_modbus, NULL},
    {"voltmeter", answer_voltmeter, NULL},
    {"bootloader", answer_bootloader, NULL},
    {"frames", NULL, send_frame},
    {"nmea", NULL, send_nmea},
    {"samples", NULL, send_sample},
    {"messages", NULL, send_message},
};

static void serve_requests(const struct mode *mode)
{
    unsigned char input[512];
    size_t held = 0, used;
    while (!stopping) {
        struct pollfd line = {master, POLLIN, 0};
        /* A pause ends a request, so that half of one cannot spoil the next. */
        if (poll(&line, 1, REQUEST_GAP_MS) <= 0 || held == sizeof input) {
            held = 0;
            continue;
        }
        ssize_t got = read(master, input + held, sizeof input - held);
        if (got > 0)
            held += got;
        while (held > 0 && (used = mode->answer(input, held)) > 0) {
            held -= used;
            memmove(input, input + used, held);
        }
    }
}

static void serve_readings(const struct mode *mode)
{
    while (!stopping) {
        int backlog = 0;
        /* A full pty would cut a reading in two, so nothing is sent while nobody reads. */
        if (ioctl(slave, FIONREAD, &backlog) == 0 && backlog < BACKLOG_LIMIT)
            mode->send();
        poll(NULL, 0, SEND_PERIOD_MS);
    }
}

int main(int argc, char **argv)
{
    const struct mode *mode = NULL;
    for (size_t i = 0; argc == 3 && i < sizeof modes / sizeof *modes; i++)
        if (strcmp(argv[1], modes[i].name) == 0)
            mode = &modes[i];
    if (!mode) {
        fputs("usage: device modbus|voltmeter|bootloader|frames|nmea|samples|messages LINK\n", stderr);
        return 2;
    }
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    srand(getpid() ^ now.tv_sec ^ now.tv_nsec);
    signal(SIGTERM, stop);
    signal(SIGINT, stop);

    char name[64], target[64] = "";
    struct termios settings;
    master = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
    if (master < 0 || grantpt(master) || unlockpt(master) || ptsname_r(master, name, sizeof name))
        die("pty");
    /* The slave stays open so that the master sees no hangup between one client and the next. */
    slave = open(name, O_RDWR | O_NOCTTY);
    if (slave < 0 || tcgetattr(slave, &settings))
        die(name);
    cfmakeraw(&settings);
    if (tcsetattr(slave, TCSANOW, &settings))
        die(name);
    if ((unlink(argv[2]) && errno != ENOENT) || symlink(name, argv[2]))
        die(argv[2]);
    puts("ready");
    fflush(stdout);

    if (mode->answer)
        serve_requests(mode);
    else
        serve_readings(mode);
    /* A newer driver may have taken the link over, and then it is not ours to remove. */
    if (readlink(argv[2], target, sizeof target - 1) > 0 && strcmp(target, name) == 0)
        unlink(argv[2]);
    return 0;
}
