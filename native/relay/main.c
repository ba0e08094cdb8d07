/* qnx-workbench-relay: carries a debugger's bytes between its standard streams and a debug server, so that no
 * port is opened. However the debugger or the link ends, it then frees the process.
 *
 *   relay KIND PID lent|attached SILENCE_MS PROGRAM ARGUMENTS...    for qconn, PROGRAM is its port
 *
 * Frames in:  data, alive, interrupt, head (a file's first bytes), detached.
 * Frames out: hello, data, said (the server's stderr), head, died, done. */
#include "relay.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>

#define HEAD_BYTES 4096
#define REST_MS 50
#define LAST_WORDS_MS 1000

static struct buffer unsent;
static volatile sig_atomic_t is_told_to_end;

static void on_signal(int number)
{
    (void)number;
    is_told_to_end = true;
}

static int connect_to_loopback(const char *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons((uint16_t)atoi(port))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    if (fd == -1 || connect(fd, (struct sockaddr *)&address, sizeof address) == -1)
        die("cannot reach qconn on port %s: %s", port, strerror(errno));
    return fd;
}

/* The server gets a socket, as pdebug does from inetd. Returns its stderr. */
static int start_server(struct relay *relay, char **argv)
{
    int ends[2], errors[2], verdict[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == -1 || !open_pipe(errors) || !open_pipe(verdict) ||
        (relay->server = fork()) == -1)
        die("cannot prepare %s: %s", argv[0], strerror(errno));
    if (relay->server == 0) {
        dup2(ends[1], STDIN_FILENO);
        dup2(ends[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
        close(ends[0]);
        close(ends[1]);
        signal(SIGPIPE, SIG_DFL);
        server_prepare(relay);
        execvp(argv[0], argv);
        write_all(verdict[1], &errno, sizeof errno);
        _exit(127);
    }
    close(ends[1]);
    close(errors[1]);
    close(verdict[1]);
    int reason;
    if (read_some(verdict[0], &reason, sizeof reason) > 0)
        die(EXEC_FAILED " %s: %s", argv[0], strerror(reason));
    close(verdict[0]);
    relay->socket = ends[0];
    return errors[0];
}

static void send_head(const struct frame *order)
{
    char head[HEAD_BYTES];
    struct stat status;
    const char *path = field_text(order, "path");
    bool is_file = path && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    int fd = is_file ? open(path, O_RDONLY | O_NONBLOCK) : -1;
    ssize_t size = fd == -1 ? 0 : read_some(fd, head, sizeof head);
    close_descriptor(&fd);
    frame_append(&unsent, "head", order->number, head, size > 0 ? (size_t)size : 0);
}

/* Returns whether the debugger says that it has detached. */
static bool obey(struct relay *relay, struct buffer *orders)
{
    for (struct frame order; frame_take(orders, &order);) {
        if (frame_is(&order, "data"))
            server_send(relay, order.data, order.size);
        else if (frame_is(&order, "interrupt") && relay->server)
            kill(relay->server, SIGINT);
        else if (frame_is(&order, "head"))
            send_head(&order);
        else if (frame_is(&order, "detached"))
            return true;
    }
    return false;
}

static void pass_back(struct relay *relay, int *fd)
{
    static char chunk[CHUNK_BYTES];
    ssize_t size = read_some(*fd, chunk, sizeof chunk);
    if (size <= 0) {
        close_descriptor(fd);
        return;
    }
    if (fd != &relay->socket)
        frame_append(&unsent, "said", 0, chunk, (size_t)size);
    else if (server_receive(relay, chunk, (size_t)size))
        frame_append(&unsent, "data", 0, chunk, (size_t)size);
}

/* A link that is cut may never close, so silence counts as its end. Returns as `obey` does. */
static bool carry(struct relay *relay, int *errors, int64_t silence_ms)
{
    struct buffer orders = {0};
    bool has_detached = false;
    for (int64_t heard_at = now_ms(); !has_detached && !is_told_to_end && relay->socket != -1;) {
        enum { HOST, SERVER, ERRORS, ROOM };
        if (!buffer_flush(&unsent, STDOUT_FILENO) || now_ms() - heard_at > silence_ms)
            break;
        bool is_full = buffer_size(&unsent) > MAX_FRAME_BYTES;
        struct pollfd watched[] = {
            [HOST] = {.fd = STDIN_FILENO, .events = POLLIN},
            [SERVER] = {.fd = is_full ? -1 : relay->socket, .events = POLLIN},
            [ERRORS] = {.fd = is_full ? -1 : *errors, .events = POLLIN},
            [ROOM] = {.fd = buffer_size(&unsent) ? STDOUT_FILENO : -1, .events = POLLOUT},
        };
        int ready = poll(watched, COUNT(watched), REST_MS);
        if (ready == 0 && !server_rest(relay)) {
            frame_append(&unsent, "died", 0, NULL, 0);
            break;
        }
        if (ready <= 0)
            continue;
        if (watched[ERRORS].revents)
            pass_back(relay, errors);
        if (watched[SERVER].revents)
            pass_back(relay, &relay->socket);
        if (watched[HOST].revents) {
            if (!buffer_fill(&orders, STDIN_FILENO))
                break;
            heard_at = now_ms();
            has_detached = obey(relay, &orders);
        }
    }
    buffer_deinit(&orders);
    return has_detached;
}

/* The work goes on in a session of its own, which whoever ends the command's group does not reach. */
static void leave_the_group(void)
{
    int status = 0;
    pid_t worker = fork();
    if (worker == -1)
        die("cannot fork: %s", strerror(errno));
    if (worker > 0) {
        while (waitpid(worker, &status, 0) == -1 && errno == EINTR)
            continue;
        _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    }
    setsid();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGTERM, on_signal);
    signal(SIGHUP, on_signal);
}

int main(int argc, char **argv)
{
    int status = argc > 1 ? system_command(argv + 1) : -1;
    if (status != -1)
        return status;
    if (argc < 6 || atol(argv[2]) <= 1)
        die("The workbench uploads and drives this program.");
    struct relay relay = {.kind = argv[1], .pid = (pid_t)atol(argv[2]), .is_lent = !strcmp(argv[3], "lent")};
    leave_the_group();
    int errors = -1;
    if (strcmp(relay.kind, "qconn") == 0)
        relay.socket = connect_to_loopback(argv[5]);
    else
        errors = start_server(&relay, argv + 5);
    greet();
    set_nonblocking(STDOUT_FILENO);
    bool has_detached = carry(&relay, &errors, atol(argv[4]));
    server_leave(&relay, has_detached);
    frame_append(&unsent, "done", 0, NULL, 0);
    for (int64_t until = now_ms() + LAST_WORDS_MS;
         buffer_flush(&unsent, STDOUT_FILENO) && buffer_size(&unsent) && now_ms() < until;)
        sleep_us(1000);
    return 0;
}
