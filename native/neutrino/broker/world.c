#include "world.h"

#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/signalfd.h>

#include "calls.h"
#include "events.h"
#include "paths/fuse.h"
#include "names.h"
#include "paths/namespace.h"
#include "processes.h"
#include "waits.h"

/* For a connection to say its first line, and for the first member to come. */
#define PATIENCE (10 * SECOND)

/* A connection that is no thread's. */
struct visitor {
    struct link link;
    struct source source;
    struct ucred peer;
    enum { SILENT, MEMBER, AWAITING } role;
    struct alarm alarm;
    char awaited[NAME_MAX + 8];
};

static struct link visitors = EMPTY_LIST(visitors);
static struct source door, signals;
static char secret[33];
static int member_count, spare_descriptor;
static bool is_ending;

static void say(const struct visitor *visitor, const char *text)
{
    send(visitor->source.fd, text, strlen(text), MSG_NOSIGNAL);
}

static void dismiss(struct visitor *visitor)
{
    is_ending |= visitor->role == MEMBER && --member_count == 0;
    source_close(&visitor->source);
    alarm_cancel(&visitor->alarm);
    list_remove(&visitor->link);
    free(visitor);
}

static void tell_of_name(const char *name)
{
    EACH(struct visitor, visitor, &visitors)
        if (visitor->role == AWAITING && strcmp(strchr(visitor->awaited, '/'), strchr(name, '/')) == 0)
            say(visitor, "attached");
}

static bool is_member(pid_t pid)
{
    EACH(struct visitor, visitor, &visitors)
        if (visitor->role == MEMBER && visitor->peer.pid == pid)
            return true;
    return false;
}

static void await_name(struct visitor *visitor, const char *name)
{
    visitor->role = AWAITING;
    for (int global = 0; global < 2; global++) {
        snprintf(visitor->awaited, sizeof visitor->awaited, "%s/%.*s", global ? "global" : "local", NAME_MAX,
                 name);
        if (name_find(visitor->awaited))
            say(visitor, "attached");
    }
}

/* An abstract socket has no permissions. A program of another user has the secret from its environment. */
static void greet(struct visitor *visitor, const char *line)
{
    char given[sizeof secret + 1], text[512];
    int version, tid, role = 0, used = 0;
    sscanf(line, "%d %33s %n", &version, given, &role);
    bool is_admitted =
        role && version == PROTOCOL_VERSION && (visitor->peer.uid == geteuid() || strcmp(given, secret) == 0);
    line = is_admitted ? line + role : "";
    alarm_cancel(&visitor->alarm);
    if (strcmp(line, "member") == 0) {
        visitor->role = MEMBER;
        member_count++;
        snprintf(text, sizeof text, "%s %d", secret, has_namespace);
        say(visitor, text);
        return;
    }
    if (strncmp(line, "await ", 6) == 0) {
        await_name(visitor, line + 6);
        return;
    }
    if (sscanf(line, "thread %d", &tid) == 1) {
        calls_accept(fcntl(visitor->source.fd, F_DUPFD_CLOEXEC, 0), &visitor->peer, tid);
    } else if (sscanf(line, "state %d %n", &tid, &used) == 1) {
        describe_wait(tid, line + used, text, sizeof text);
        say(visitor, text);
    }
    dismiss(visitor);
}

static void on_line(struct source *source)
{
    struct visitor *visitor = HOLDER(source, struct visitor, source);
    char text[4096];
    ssize_t length = recv(source->fd, text, sizeof text - 1, 0);
    text[length > 0 ? length : 0] = '\0';
    if (length <= 0) {
        dismiss(visitor);
    } else if (visitor->role == SILENT) {
        greet(visitor, text);
    } else {
        processes_settle();
        describe_lost_messages(text, sizeof text);
        say(visitor, text);
    }
}

static void on_silence(struct alarm *alarm)
{
    dismiss(HOLDER(alarm, struct visitor, alarm));
}

static void on_connection(struct source *source)
{
    /* With no descriptor left, the spare one lets us turn the caller away, and not spin. */
    close(spare_descriptor);
    int socket = accept4(source->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if ((spare_descriptor = dup(source->fd)) < 0) {
        close(socket);
        spare_descriptor = dup(source->fd);
    } else if (socket >= 0) {
        struct visitor *visitor = allocate(sizeof *visitor);
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &visitor->peer, &(socklen_t){sizeof visitor->peer});
        list_append(&visitors, &visitor->link);
        source_watch(&visitor->source, socket, on_line);
        alarm_set(&visitor->alarm, now() + PATIENCE, on_silence);
    }
}

static void on_signal(struct source *source)
{
    (void)source;
    is_ending = true;
}

static void on_no_member(struct alarm *alarm)
{
    (void)alarm;
    is_ending |= member_count == 0;
}

static void prepare_process(void)
{
    struct rlimit descriptors;
    sigset_t ending;
    uint64_t random[2];
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    sigemptyset(&ending);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGHUP);
    sigprocmask(SIG_BLOCK, &ending, NULL);
    umask(022);
    prctl(PR_SET_NAME, "qnx-wb-broker");
    if (chdir("/") < 0 || !loop_init() || getrandom(random, sizeof random, 0) != sizeof random)
        _exit(1);
    snprintf(secret, sizeof secret, "%016" PRIx64 "%016" PRIx64, random[0], random[1]);
    source_watch(&signals, signalfd(-1, &ending, SFD_CLOEXEC), on_signal);
}

void world_serve(int listener)
{
    static struct alarm first_member;
    prepare_process();
    namespace_enter();
    wake_poll = fuse_wake_poll;
    on_name_attached = tell_of_name;
    is_shim = is_member;
    spare_descriptor = dup(listener);
    source_watch(&door, listener, on_connection);
    alarm_set(&first_member, now() + PATIENCE, on_no_member);
    while (!is_ending)
        loop_turn();
    close(spare_descriptor);
    source_close(&door);
    namespace_leave();
    exit(0);
}
