/* Many commands over one stream, since sshd allows few channels and each costs a shell's start.
 *
 * In:  open N (fields `arg`), data N, close N.      Out: hello, data N, stderr N, closed N.
 * When this ends, every command sees the end of its input, which is how attached runs learn to die. */
#include "base/portable.h"

#include "base/frames.h"
#include "commands.h"

#define MAX_CHANNELS 128
#define MAX_PENDING_BYTES (1024 * 1024)

struct channel {
    long long number;
    int input, output, errors;
    bool closing;
    struct buffer pending;
};

static struct channel channels[MAX_CHANNELS];
static size_t channel_count;

static void send_frame(const char *name, long long number, const void *data, size_t size)
{
    if (!frame_write(STDOUT_FILENO, name, number, data, size))
        _exit(0);
}

static bool start_command(char **argv, struct channel *channel)
{
    int input[2] = {-1, -1}, output[2] = {-1, -1}, errors[2] = {-1, -1};
    pid_t pid = open_pipe(input) && open_pipe(output) && open_pipe(errors) ? fork() : -1;
    if (pid == 0) {
        dup2(input[0], STDIN_FILENO);
        dup2(output[1], STDOUT_FILENO);
        dup2(errors[1], STDERR_FILENO);
        /* A signal to our group must not end a supervisor before it has ended its program. */
        setsid();
        signal(SIGCHLD, SIG_DFL);
        execvp(argv[0], argv);
        die(EXEC_FAILED " %s: %s", argv[0], strerror(errno));
    }
    int reason = errno;
    close_descriptor(&input[0]);
    close_descriptor(&output[1]);
    close_descriptor(&errors[1]);
    if (pid == -1) {
        close_descriptor(&input[1]);
        close_descriptor(&output[0]);
        close_descriptor(&errors[0]);
        errno = reason;
        return false;
    }
    set_nonblocking(input[1]);
    *channel = (struct channel){.input = input[1], .output = output[0], .errors = errors[0]};
    return true;
}

static void open_channel(const struct frame *frame)
{
    char **argv = field_list(frame, "arg");
    if (argv[0] && channel_count < MAX_CHANNELS && start_command(argv, &channels[channel_count])) {
        channels[channel_count++].number = frame->number;
    } else {
        const char *reason = channel_count < MAX_CHANNELS ? strerror(errno) : "too many runs at once";
        send_frame("stderr", frame->number, reason, strlen(reason));
        send_frame("closed", frame->number, NULL, 0);
    }
    free(argv);
}

static void obey(const struct frame *frame)
{
    if (frame_is(frame, "open")) {
        open_channel(frame);
        return;
    }
    for (struct channel *channel = channels; channel < channels + channel_count; channel++) {
        if (channel->number != frame->number || channel->input == -1)
            continue;
        if (frame_is(frame, "data"))
            buffer_append(&channel->pending, frame->data, frame->size);
        else
            channel->closing = true;
    }
}

static void feed(struct channel *channel)
{
    if (channel->input == -1)
        return;
    if (!buffer_flush(&channel->pending, channel->input) ||
        (channel->closing && buffer_size(&channel->pending) == 0)) {
        close_descriptor(&channel->input);
        buffer_deinit(&channel->pending);
    }
}

static void relay(int *fd, const char *name, long long number)
{
    static char chunk[CHUNK_BYTES];
    ssize_t count = read_some(*fd, chunk, sizeof chunk);
    if (count > 0)
        send_frame(name, number, chunk, (size_t)count);
    else
        close_descriptor(fd);
}

static void drop_finished(void)
{
    for (size_t i = channel_count; i-- > 0;) {
        struct channel *channel = &channels[i];
        if (channel->output != -1 || channel->errors != -1)
            continue;
        send_frame("closed", channel->number, NULL, 0);
        close_descriptor(&channel->input);
        buffer_deinit(&channel->pending);
        *channel = channels[--channel_count];
    }
    while (waitpid(-1, NULL, WNOHANG) > 0)
        continue;
}

/* False once the client has gone. */
static bool serve_once(struct buffer *received)
{
    struct pollfd watched[1 + 3 * MAX_CHANNELS];
    size_t pending = 0;
    for (size_t i = 0; i < channel_count; i++) {
        size_t waiting = buffer_size(&channels[i].pending);
        pending += waiting;
        watched[1 + 3 * i] = (struct pollfd){.fd = channels[i].output, .events = POLLIN};
        watched[2 + 3 * i] = (struct pollfd){.fd = channels[i].errors, .events = POLLIN};
        watched[3 + 3 * i] = (struct pollfd){.fd = waiting ? channels[i].input : -1, .events = POLLOUT};
    }
    /* With no events asked for, a hang-up is still reported. */
    watched[0] = (struct pollfd){.fd = STDIN_FILENO, .events = pending < MAX_PENDING_BYTES ? POLLIN : 0};
    if (poll(watched, (nfds_t)(1 + 3 * channel_count), -1) == -1)
        return errno == EINTR;
    for (size_t i = 0; i < channel_count; i++) {
        if (watched[1 + 3 * i].revents)
            relay(&channels[i].output, "data", channels[i].number);
        if (watched[2 + 3 * i].revents)
            relay(&channels[i].errors, "stderr", channels[i].number);
    }
    if (watched[0].revents && !buffer_fill(received, STDIN_FILENO))
        return false;
    for (struct frame frame; frame_take(received, &frame);)
        obey(&frame);
    for (size_t i = 0; i < channel_count; i++)
        feed(&channels[i]);
    drop_finished();
    return true;
}

int serve_command(char **words)
{
    (void)words;
    struct buffer received = {0};
    /* A command may end after its output, when nothing wakes us to wait for it. It would stay a zombie. */
    signal(SIGCHLD, SIG_IGN);
    greet();
    while (serve_once(&received))
        continue;
    buffer_deinit(&received);
    return 0;
}
