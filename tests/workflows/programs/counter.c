/* Three threads keep a sum that stays right only if no instruction is skipped or repeated.
 * It says how far it is when it gets SIGUSR1, and waits for SIGINT as a server does. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long count, sum;

static void tick(void)
{
    pthread_mutex_lock(&lock); /* tick */
    sum += ++count;
    pthread_mutex_unlock(&lock);
}

static void *work(void *unused)
{
    for (;;) {
        tick();
        usleep(2000);
    }
    return unused;
}

int main(void)
{
    sigset_t awaited;
    pthread_t thread;
    sigemptyset(&awaited);
    sigaddset(&awaited, SIGUSR1);
    sigaddset(&awaited, SIGINT);
    pthread_sigmask(SIG_BLOCK, &awaited, NULL);
    for (int i = 0; i < 3; i++)
        pthread_create(&thread, NULL, work, NULL);
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    for (int got = 0; got != SIGINT;) {
        sigwait(&awaited, &got); /* wait */
        pthread_mutex_lock(&lock);
        printf("%ld %s\n", count, sum == count * (count + 1) / 2 ? "right" : "wrong");
        pthread_mutex_unlock(&lock);
    }
    return 3;
}
