/* Uploads a firmware image in six blocks, and sends a block up to three times until it is acknowledged.
 * Planted bug: the wait for an acknowledgement has no time limit, so a silent bootloader hangs the upload. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

enum { STX = 0x02, ACK = 0x06, PAYLOAD = 64, BLOCKS = 6 };
enum outcome { DONE, AGAIN, BROKEN };

#ifdef PLANTED
#define ACK_TIMEOUT_MS -1
#else
#define ACK_TIMEOUT_MS 400
#endif

static enum outcome exchange(int tty, const unsigned char *block, size_t size)
{
    unsigned char ack[3];
    size_t out = 0, in = 0;

    while (in < sizeof ack) {
        int sending = out < size;
        struct pollfd p = {tty, sending ? POLLOUT : POLLIN, 0};
        ssize_t rc = poll(&p, 1, sending ? 1000 : ACK_TIMEOUT_MS);
        if (rc == 0)
            return AGAIN;
        if (rc > 0)
            rc = sending ? write(tty, block + out, size - out) : read(tty, ack + in, sizeof ack - in);
        if (rc > 0)
            *(sending ? &out : &in) += rc;
        else if (rc == 0 || (errno != EAGAIN && errno != EINTR))
            return BROKEN;
    }
    return ack[0] == ACK && ack[1] == block[1] && (ack[1] ^ ack[2]) == 0xFF ? DONE : AGAIN;
}

int main(int argc, char **argv)
{
    unsigned char image[BLOCKS * PAYLOAD];
    const char *failure = "cannot open the port";
    int tty = argc == 2 ? open(argv[1], O_RDWR | O_NOCTTY | O_NONBLOCK) : -1;

    if (tty < 0)
        goto failed;
    for (size_t i = 0; i < sizeof image; i++)
        image[i] = i * 7 + 3;
    for (int number = 0; number < BLOCKS; number++) {
        unsigned char block[PAYLOAD + 4] = {STX, number};
        unsigned crc = 0xFFFF;
        enum outcome outcome = AGAIN;

        memcpy(block + 2, image + number * PAYLOAD, PAYLOAD);
        for (int bit = 0; bit < (PAYLOAD + 2) * 8; bit++)
            crc = (crc ^ block[bit / 8] >> bit % 8) & 1 ? crc >> 1 ^ 0xA001 : crc >> 1;
        block[PAYLOAD + 2] = crc & 0xFF;
        block[PAYLOAD + 3] = crc >> 8;
        for (int tries = 0; tries < 3 && outcome == AGAIN; tries++) {
            if (tries > 0)
                printf("resending block %d\n", number);
            /* A late acknowledgement of an earlier try must not be taken for this one's. */
            outcome = tcflush(tty, TCIFLUSH) == 0 ? exchange(tty, block, sizeof block) : BROKEN;
        }
        failure = outcome == AGAIN ? "a block was not acknowledged" : "the port stopped working";
        if (outcome != DONE)
            goto failed;
        printf("%3d%%\n", 100 * (number + 1) / BLOCKS);
    }
    /* Every block is acknowledged by now, so an error from close cannot mean that data was lost. */
    close(tty);
    printf("uploaded %zu bytes\n", sizeof image);
    return 0;
failed:
    fprintf(stderr, "upload failed: %s\n", failure);
    return 4;
}
