/* Programs that hang, or only seem to. The argument names one. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t table = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t posted;
static int ends[2];
static char bytes[1 << 20];
static volatile int done;

static pthread_t start(void *(*work)(void *)) {
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 1 << 16);
    if (pthread_create(&thread, &small, work, NULL))
        abort();
    return thread;
}

static void *await_change(void *unused) {
    pthread_mutex_lock(&lock);
    pthread_cond_wait(&changed, &lock);
    return unused;
}

static void *arrive(void *unused) { pthread_barrier_wait(&barrier); return unused; }
static void *take_lock(void *unused) { pthread_mutex_lock(&lock); return unused; }
static void *write_table(void *unused) { pthread_rwlock_wrlock(&table); return unused; }
static void post(int signal) { (void)signal; sem_post(&posted); }

static void main_exits(void) { start(await_change); pthread_exit(NULL); }
static void short_barrier(void) { pthread_barrier_init(&barrier, NULL, 3); start(arrive); arrive(NULL); }
static void polls_own_pipe(void) { pipe(ends); poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, -1); }
static void upgrade(void) { pthread_rwlock_rdlock(&table); pthread_rwlock_wrlock(&table); }
static void second_writer(void) { pthread_rwlock_wrlock(&table); pthread_join(start(write_table), NULL); }

static void full_pipe(void) {
    pipe(ends);
    fork() ? wait(NULL) : write(ends[1], bytes, sizeof bytes);
}

static void unclosed_pipe(void) {
    pipe(ends);
    fork() ? close(ends[1]), wait(NULL) : read(ends[0], bytes, 1);
}

static void inherited_semaphore(void) {
    sem_t *shared = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    sem_init(shared, 1, 0);
    fork();
    sem_wait(shared);
}

static void flock_twice(void) {
    flock(creat("lock", 0600), LOCK_EX);
    flock(creat("lock", 0600), LOCK_EX);
}

static void record_lock(void) {
    int file = creat("lock", 0600);
    lockf(file, F_LOCK, 0);
    fork() ? wait(NULL) : lockf(file, F_LOCK, 0);
}

static void crowd(void) {
    for (int i = 0; i < 2000; i++)
        start(await_change);
    pthread_join(start(arrive), NULL);
}

static void awaits_sigterm(void) { signal(SIGTERM, post); sem_wait(&posted); }
static void may_be_notified(void) { signal(SIGINT, post); await_change(NULL); }
static void opens_fifo(void) { mkfifo("commands", 0600); open("commands", O_RDONLY); }
static void reads_fifo(void) { mkfifo("commands", 0600); read(open("commands", O_RDWR), bytes, 1); }
static void stops(void) { raise(SIGSTOP); }
static void wrong_unit(void) { sleep(5000); }
static void says_waiting(void) { while (!done) puts("waiting"), usleep(20000); }
static void prints_steps(void) { for (int i = 0; !done; i++) printf("step %d\n", i), usleep(20000); }
static void stops_printing(void) { for (int i = 0; i < 10; i++) printf("%d\n", i), usleep(20000); pause(); }

static void named_semaphore(void) {
    char name[32];
    snprintf(name, sizeof name, "/hangs-%d", (int)getpid());
    sem_t *named = sem_open(name, O_CREAT, 0600, 0);
    sem_unlink(name);
    sem_wait(named);
}

static void socket_timeout(void) {
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_sec = 30}, sizeof(struct timeval));
    read(ends[0], bytes, 1);
}

static void armed_timer(void) {
    timer_t timer;
    timer_create(CLOCK_MONOTONIC, NULL, &timer);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_sec = 30}, NULL);
    await_change(NULL);
}

static void slow_child(void) { pipe(ends); fork() ? read(ends[0], bytes, 1) : sleep(30); }

static void *hold_and_pause(void *unused) { take_lock(NULL); sem_post(&posted); pause(); return unused; }

static void child_holds_on(void) {
    take_lock(NULL);
    if (!fork())
        start(take_lock), sleep(30);
    wait(NULL);
}

static void owner_pauses(void) { start(hold_and_pause); sem_wait(&posted); take_lock(NULL); }

#define CASE(name) {#name, name}
static const struct { const char *name; void (*run)(void); } CASES[] = {
    CASE(main_exits), CASE(short_barrier), CASE(polls_own_pipe), CASE(upgrade), CASE(second_writer),
    CASE(full_pipe), CASE(unclosed_pipe), CASE(inherited_semaphore), CASE(flock_twice), CASE(record_lock),
    CASE(crowd), CASE(awaits_sigterm), CASE(may_be_notified), CASE(opens_fifo), CASE(reads_fifo),
    CASE(stops), CASE(wrong_unit), CASE(says_waiting), CASE(prints_steps), CASE(stops_printing),
    CASE(named_semaphore), CASE(socket_timeout), CASE(armed_timer), CASE(slow_child), CASE(child_holds_on),
    CASE(owner_pauses),
};

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IOLBF, 0);
    sem_init(&posted, 0, 0);
    pthread_barrier_init(&barrier, NULL, 2);
    for (size_t i = 0; i < sizeof CASES / sizeof *CASES; i++)
        if (argc > 1 && !strcmp(argv[1], CASES[i].name))
            CASES[i].run();
    return 1;
}
