/* Each thread has a socket to the broker, and a signal handler that interrupts a call takes another. */
#include "calls.h"

#include <poll.h>
#include <sys/syscall.h>

#define MAX_NESTED_CALLS 4
/* Above the numbers that a program expects for its own descriptors. */
#define LOWEST_SOCKET 300
/* -1 would mean any connection. */
#define NO_CONNECTION (-2)

struct link {
    int socket;
    /* A child of fork must not use its parent's. 0 if there is none. */
    pid_t pid;
    /* The stack frame of the call that is using it. */
    const void *frame;
};

__thread int neutrino_own_priority = DEFAULT_PRIORITY, neutrino_client_priority;
void (*neutrino_update_priority)(void);
static __thread struct link links[MAX_NESTED_CALLS];
static pthread_key_t thread_end;
static char world[160];

/* A message orders its sender's and its receiver's memory, which ThreadSanitizer cannot see by itself. */
void __tsan_acquire(void *address) __attribute__((weak));
void __tsan_release(void *address) __attribute__((weak));
void __asan_handle_no_return(void) __attribute__((weak));

static void close_link(struct link *link)
{
    if (link->frame && link->pid == getpid())
        packet_send(link->socket, &(struct packet){.operation = GIVE_UP}, NO_PARTS);
    /* A child of fork may hold the socket too, so closing it would not tell the broker. */
    if (link->pid == getpid())
        shutdown(link->socket, SHUT_RDWR);
    if (link->pid)
        close(link->socket);
    *link = (struct link){0};
}

static void close_links(void *unused)
{
    (void)unused;
    for (int i = 0; i < MAX_NESTED_CALLS; i++)
        close_link(&links[i]);
}

/* Before the program's own constructors, and before it can clear its environment. */
__attribute__((constructor(101))) static void find_world(void)
{
    const char *name = getenv(WORLD_VARIABLE);
    snprintf(world, sizeof world, "%s", name ? name : "");
    pthread_key_create(&thread_end, close_links);
}

bool neutrino_has_world(void)
{
    return *world;
}

void neutrino_explain(const char *text)
{
    static unsigned last;
    unsigned hash = 1;
    for (const char *at = text; *at; at++)
        hash = hash * 31 + (unsigned char)*at;
    if (__atomic_exchange_n(&last, hash, __ATOMIC_RELAXED) != hash)
        dprintf(STDERR_FILENO, "qnx-workbench: %s\n", text);
}

static int open_link(struct link *link)
{
    char role[32];
    if (!*world) {
        neutrino_explain(
            "On Linux, QNX's calls work only inside a run. Start this program with `qnx-workbench run`, "
            "and keep " WORLD_VARIABLE " in its environment.");
        return ENOSYS;
    }
    snprintf(role, sizeof role, "thread %ld", syscall(SYS_gettid));
    int socket = world_connect(world, role);
    if (socket < 0)
        return errno == ECONNREFUSED || errno == EPIPE ? ECONNABORTED : errno;
    int moved = fcntl(socket, F_DUPFD_CLOEXEC, LOWEST_SOCKET);
    if (moved >= 0)
        close(socket);
    *link = (struct link){moved >= 0 ? moved : socket, getpid(), link->frame};
    pthread_setspecific(thread_end, links);
    return 0;
}

static struct link *take_link(const void *frame)
{
    stack_t stack;
    for (struct link *link = links; link < links + MAX_NESTED_CALLS; link++) {
        /* A call that is no further out than this one was left by a longjmp from a signal handler. */
        if (link->frame && frame >= link->frame && sigaltstack(NULL, &stack) == 0 &&
            !(stack.ss_flags & SS_ONSTACK))
            close_link(link);
        if (link->frame)
            continue;
        /* The child may have closed its parent's socket, and used the number again. */
        if (link->pid != getpid())
            link->pid = 0;
        link->frame = frame;
        return link;
    }
    return NULL;
}

static int send_call(struct link *link, struct packet *packet, const iov_t *parts, size_t count)
{
    int error = link->pid ? packet_send(link->socket, packet, parts, count) : EBADF;
    /* A daemon closes every descriptor. */
    if ((error == EBADF || error == ENOTSOCK) && !(error = open_link(link)))
        error = packet_send(link->socket, packet, parts, count);
    return error;
}

/* AddressSanitizer would take the frames that a cancellation unwinds to be still in use. */
static void on_cancellation(void *link)
{
    close_link(link);
    if (__asan_handle_no_return)
        __asan_handle_no_return();
}

/* ppoll ends for any handled signal, as QNX's calls do, and for nothing else. */
static void await_answer(struct link *link, const sigset_t *mask, int cancellation)
{
    struct pollfd answer = {.fd = link->socket, .events = POLLIN};
    pthread_cleanup_push(on_cancellation, link);
    pthread_setcancelstate(cancellation, NULL);
    while (ppoll(&answer, 1, NULL, mask) < 0 && errno == EINTR)
        packet_send(link->socket, &(struct packet){.operation = INTERRUPT}, NO_PARTS);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
    pthread_cleanup_pop(0);
}

static int read_answer(struct link *link, struct packet *packet, const iov_t *parts, size_t count)
{
    int file, error = packet_receive(link->socket, packet, parts, count, &file);
    if (file >= 0) {
        error = pieces_read(file, parts, count);
        close(file);
    }
    return error == ECONNRESET ? ECONNABORTED : error ? error : packet->error;
}

int neutrino_call(struct packet *packet, const iov_t *send, size_t send_parts, const iov_t *reply,
                  size_t reply_parts, enum waiting waiting)
{
    sigset_t all, mask;
    int saved = errno, cancellation;
    if (waiting == UNTIL_SIGNALLED_OR_CANCELLED)
        pthread_testcancel();
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancellation);
    /* A signal that the server sends in answer must find the thread waiting. */
    if (waiting != BRIEFLY) {
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &mask);
    }
    if (neutrino_update_priority)
        neutrino_update_priority();
    if (!packet->priority)
        packet->priority =
            (int16_t)(neutrino_client_priority ? neutrino_client_priority : neutrino_own_priority);
    packet->room = parts_size(reply, reply_parts);
    packet->answer_in_file = reply_parts > MAX_PACKET_PARTS;
    if (__tsan_release)
        __tsan_release(world);
    struct link *link = take_link(__builtin_frame_address(0));
    int error = link ? send_call(link, packet, send, send_parts) : EAGAIN;
    if (!error && waiting != BRIEFLY)
        await_answer(link, &mask, waiting == UNTIL_SIGNALLED ? PTHREAD_CANCEL_DISABLE : cancellation);
    if (!error)
        error = read_answer(link, packet, reply, reply_parts);
    if (link)
        link->frame = NULL;
    if (__tsan_acquire)
        __tsan_acquire(world);
    if (error == ECONNABORTED && packet->error != error)
        neutrino_explain(
            "The broker of QNX's calls has ended, or is of another version. Build and run again.");
    if (waiting != BRIEFLY)
        pthread_sigmask(SIG_SETMASK, &mask, NULL);
    pthread_setcancelstate(cancellation, NULL);
    errno = saved;
    return -error;
}

long neutrino_ask(struct packet packet, const iov_t *send, size_t send_parts)
{
    int result = neutrino_call(&packet, send, send_parts, NO_PARTS, BRIEFLY);
    return result ? result : packet.value;
}

int neutrino_open_number(int fd)
{
    int number = 0, saved = errno;
    if (fd < _NTO_SIDE_CHANNEL)
        syscall(SYS_ioctl, fd, IOCTL_IDENTIFY, &number);
    errno = saved;
    return number;
}

int neutrino_coid(int coid)
{
    int number = neutrino_open_number(coid), saved = errno;
    bool is_closed = !number && coid < _NTO_SIDE_CHANNEL && fcntl(coid, F_GETFD) < 0;
    errno = saved;
    return number ? OPENS + number : is_closed ? NO_CONNECTION : coid;
}

struct sigevent neutrino_event(const struct sigevent *event)
{
    struct sigevent copy = *event;
    if (SIGEV_GET_TYPE(event) == SIGEV_PULSE)
        copy.sigev_coid = neutrino_coid(event->sigev_coid);
    return copy;
}
