/* Reads two holding registers from each of four Modbus RTU units. It asks up to four times, and opens the
 * port afresh after a failure.
 * Planted bug: the reply's CRC is not checked, so a damaged register is printed as a reading. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdint.h>
#include <stdio.h>
#include <termios.h>
#include <unistd.h>

static uint16_t crc16(const uint8_t *p, size_t n)
{
    uint16_t crc = 0xFFFF;
    while (n--) {
        crc ^= *p++;
        for (int i = 0; i < 8; i++)
            crc = (crc >> 1) ^ (crc & 1 ? 0xA001 : 0);
    }
    return crc;
}

static int transfer(int fd, short direction, uint8_t *p, size_t n)
{
    for (int stalls = 0; n > 0;) {
        struct pollfd pfd = {.fd = fd, .events = direction};
        ssize_t r = poll(&pfd, 1, 200);
        if (r > 0)
            r = direction == POLLIN ? read(fd, p, n) : write(fd, p, n);
        if (r < 0 && (errno == EINTR || errno == EAGAIN) && ++stalls < 50)
            continue;
        if (r <= 0)
            return -1;
        p += r;
        n -= r;
    }
    return 0;
}

static int read_registers(int fd, uint8_t unit, uint16_t out[2])
{
    uint8_t req[8] = {unit, 3, 0, 0, 0, 2}, rsp[9];
    uint16_t crc = crc16(req, 6);
    req[6] = crc & 0xFF;
    req[7] = crc >> 8;
    if (tcflush(fd, TCIFLUSH) || transfer(fd, POLLOUT, req, 8) || transfer(fd, POLLIN, rsp, 9))
        return -1;
    if (rsp[0] != unit || rsp[1] != 3 || rsp[2] != 4)
        return -1;
#ifdef PLANTED
    /* A sound header is taken to mean a sound reply. */
#else
    if (crc16(rsp, 7) != (rsp[7] | rsp[8] << 8))
        return -1;
#endif
    out[0] = rsp[3] << 8 | rsp[4];
    out[1] = rsp[5] << 8 | rsp[6];
    return 0;
}

int main(int argc, char **argv)
{
    int fd = -1;
    if (argc != 2)
        return 64;
    for (int unit = 1; unit <= 4; unit++) {
        uint16_t regs[2];
        for (int attempt = 1;; attempt++) {
            if (fd < 0)
                fd = open(argv[1], O_RDWR | O_NOCTTY | O_NONBLOCK);
            if (fd >= 0 && read_registers(fd, unit, regs) == 0)
                break;
            if (attempt == 4) {
                fprintf(stderr, "unit %d does not answer\n", unit);
                return 1;
            }
            if (fd >= 0)
                close(fd);
            fd = -1;
            usleep(100000);
        }
        printf("unit %d: speed %d, load %d\n", unit, regs[0], regs[1]);
    }
    close(fd);
    return 0;
}
