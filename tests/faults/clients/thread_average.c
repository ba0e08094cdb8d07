/* A reader thread queues ten samples, and the main thread takes them and prints only their average.
 * Planted bug: after an error the reader returns with the queue's mutex held, so the consumer never wakes. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define SAMPLES 10

static struct {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    int item[SAMPLES], count, error;
} queue = {.lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

/* Returns 0 or an error number. Damaged lines are skipped, but only for so many bytes. */
static int read_sample(int fd, int *sample)
{
    char line[16] = "";
    for (int budget = 200, used = 0; budget > 0; budget--) {
        struct pollfd input = {fd, POLLIN, 0};
        int ready = poll(&input, 1, 750);
        if (ready == 0)
            return ETIMEDOUT;
        ssize_t got = ready < 0 ? -1 : read(fd, line + used, 1);
        if (got == 0)
            return ENODEV;
        if (got < 0 && errno != EINTR && errno != EAGAIN)
            return errno;
        if (got < 0 || (line[used] != '\n' && ++used < 15))
            continue;
        unsigned check;
        line[used] = '\0';
        if (used == 7 && line[4] == '*' && sscanf(line, "%4d*%2x", sample, &check) == 2 &&
            check == (unsigned)(line[0] ^ line[1] ^ line[2] ^ line[3]))
            return 0;
        used = 0;
    }
    return EBADMSG;
}

static void *reader(void *path)
{
    int fd = open(path, O_RDONLY | O_NOCTTY), error = fd < 0 ? errno : 0;
    for (int i = 0; i < SAMPLES && !queue.error; i++) {
        int sample = 0;
        if (!error)
            error = read_sample(fd, &sample);
        pthread_mutex_lock(&queue.lock);
        queue.error = error;
        pthread_cond_signal(&queue.changed);
#ifdef PLANTED
        if (error)
            return NULL;
#endif
        if (!error)
            queue.item[queue.count++] = sample;
        pthread_mutex_unlock(&queue.lock);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    pthread_t thread;
    int taken = 0, total = 0;
    if (argc != 2 || pthread_create(&thread, NULL, reader, argv[1]) != 0)
        return 2;
    pthread_mutex_lock(&queue.lock);
    while (taken < SAMPLES && !queue.error) {
        if (taken < queue.count)
            total += queue.item[taken++];
        else
            pthread_cond_wait(&queue.changed, &queue.lock);
    }
    pthread_mutex_unlock(&queue.lock);
    pthread_join(thread, NULL);
    if (queue.error)
        fprintf(stderr, "sampling failed: %s\n", strerror(queue.error));
    else
        printf("average %.1f\n", (double)total / SAMPLES);
    return queue.error != 0;
}
