#include "recorder.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>

#include "../base/errors.h"
#include "../base/jsonl.h"
#include "../base/system.h"

#define MAX_BACKLOG (8 * MIB)
#define MAX_NOTES 100
#define PATIENCE_MS 5000
#define BATCH_MS 10

/* A thread of its own writes, so that a reader that stalls cannot hold clients for long. */
static struct {
    pthread_mutex_t lock;
    pthread_cond_t filled, drained;
    atomic_bool recording;
    bool started, writing;
    int fd;
    struct bytes backlog;
    size_t total, limit;
    uint64_t began_us;
} trace = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void *write_backlog(void *unused)
{
    struct bytes batch = {0};
    pthread_mutex_lock(&trace.lock);
    for (;;) {
        while (trace.backlog.length == 0)
            pthread_cond_wait(&trace.filled, &trace.lock);
        struct bytes spare = batch;
        batch = trace.backlog;
        trace.backlog = spare;
        trace.backlog.length = 0;
        trace.writing = true;
        pthread_mutex_unlock(&trace.lock);
        if (!write_whole(trace.fd, batch.data, batch.length) && atomic_exchange(&trace.recording, false))
            fprintf(stderr, "shim: the trace ends here: %s.\n", strerror(errno));
        if (batch.capacity > 2 * MAX_BACKLOG)
            bytes_free(&batch);
        pthread_mutex_lock(&trace.lock);
        trace.writing = false;
        pthread_cond_broadcast(&trace.drained);
        pthread_mutex_unlock(&trace.lock);
        pause_for(BATCH_MS);
        pthread_mutex_lock(&trace.lock);
    }
    return unused;
}

static void cut_short(const char *reason)
{
    bytes_format(&trace.backlog, "{\"truncated\":\"%s\"}\n", reason);
    fprintf(stderr, "shim: the trace ends here: %s. Rules still act.\n", reason);
    trace.recording = false;
    pthread_cond_signal(&trace.filled);
}

/* True with the lock held, for `end_line` to release. */
static bool begin_line(size_t *start)
{
    if (!trace.recording)
        return false;
    pthread_mutex_lock(&trace.lock);
    if (trace.backlog.length > MAX_BACKLOG) {
        struct timespec deadline = deadline_in(PATIENCE_MS);
        while (trace.recording && trace.backlog.length > MAX_BACKLOG)
            if (pthread_cond_timedwait(&trace.drained, &trace.lock, &deadline) == ETIMEDOUT &&
                trace.recording)
                cut_short("its reader fell behind");
    }
    *start = trace.backlog.length;
    if (trace.recording)
        return true;
    pthread_mutex_unlock(&trace.lock);
    return false;
}

static void end_line(size_t start)
{
    bytes_text(&trace.backlog, "}\n");
    trace.total += trace.backlog.length - start;
    if (trace.total > trace.limit) {
        trace.backlog.length = start;
        cut_short("it reached its size limit");
    }
    if (start == 0)
        pthread_cond_signal(&trace.filled);
    pthread_mutex_unlock(&trace.lock);
}

static void add_status(struct bytes *line, const struct stat *status)
{
    jsonl_number(line, "mode", status->st_mode);
    jsonl_number(line, "length", status->st_size);
    jsonl_number(line, "uid", status->st_uid);
    jsonl_number(line, "gid", status->st_gid);
    jsonl_number(line, "mtime", status->st_mtime);
}

void recorder_start(int fd, size_t limit, const char *os, const char *path, const struct stat *device,
                    bool replaying)
{
    condition_init(&trace.filled);
    condition_init(&trace.drained);
    trace.fd = fd;
    trace.limit = limit;
    trace.began_us = clock_us();
    bytes_format(&trace.backlog, "{\"format\":\"%s\",\"version\":%d", TRACE_FORMAT, TRACE_VERSION);
    jsonl_string(&trace.backlog, "os", os);
    jsonl_number(&trace.backlog, "began_us", (int64_t)trace.began_us);
    jsonl_string(&trace.backlog, "path", path);
    jsonl_flag(&trace.backlog, "replay", replaying);
    add_status(&trace.backlog, device);
    bytes_text(&trace.backlog, "}\n");
    trace.started = trace.recording = true;
    thread_start(write_backlog, NULL);
}

static void add_question(struct bytes *line, const struct request *request)
{
    int access = request->open_flags & O_ACCMODE;
    if (request->handle)
        jsonl_number(line, "handle", (int64_t)request->handle->number);
    if (request->op == OP_OPEN)
        jsonl_string(line, "access", access == O_RDWR ? "rw" : access == O_WRONLY ? "w" : "r");
    if (request->open_flags & O_APPEND)
        jsonl_flag(line, "append", true);
    if (request->op == OP_POLL)
        jsonl_string(line, "awaits", request->direction == INPUT ? "input" : "output");
    if (request->op == OP_READ && request->handle->has_read_timeout)
        jsonl_flag(line, "timed", true);
    if (request->waiting)
        jsonl_number(line, "waiting", (int64_t)request->waiting);
    if (request->nonblocking)
        jsonl_flag(line, "nonblocking", true);
    if (request->positioned)
        jsonl_number(line, "offset", request->offset);
    if (request->op == OP_DEVCTL)
        jsonl_number(line, "cmd", request->cmd);
    if (request->named)
        jsonl_string(line, "name", request->named->name);
    if (request->argument)
        jsonl_number(line, "arg", (int64_t)request->argument);
    if (request->op == OP_READ || request->op == OP_DEVCTL)
        jsonl_number(line, "size", (int64_t)request->out_capacity);
    if (request->in_length)
        jsonl_payload(line, "in", request->in, request->in_length);
}

/* A word, since the systems number these events differently. */
static const char *readiness_name(short events)
{
    return events & POLLHUP ? "hangup" : events & (POLLERR | POLLNVAL) ? "error" : "yes";
}

static void add_answer(struct bytes *line, const struct request *request)
{
    if (request->error && error_name(request->error))
        jsonl_string(line, "errno", error_name(request->error));
    else if (request->error)
        bytes_format(line, ",\"errno\":\"errno %d\"", request->error);
    else if (request->op == OP_OPEN)
        jsonl_flag(line, "seekable", request->handle->seekable);
    else if (request->op == OP_STAT)
        add_status(line, &request->status);
    else if (request->op == OP_POLL && request->result)
        jsonl_string(line, "ready", readiness_name((short)request->result));
    else if (request->op != OP_POLL)
        jsonl_number(line, "result", request->result);
    if (!request->error && request->out_length)
        jsonl_payload(line, "out", request->out, request->out_length);
}

void recorder_request(const struct request *request, const struct handling *handling)
{
    struct bytes *line = &trace.backlog;
    size_t start;
    if (!begin_line(&start))
        return;
    bytes_text(line, "{\"op\":");
    jsonl_quote(line, OP_NAMES[request->op]);
    jsonl_number(line, "n", (int64_t)handling->number);
    jsonl_number(line, "at_us", (int64_t)(handling->arrived_us - trace.began_us));
    jsonl_number(line, "took_us", (int64_t)(clock_us() - handling->arrived_us));
    jsonl_number(line, "pid", request->pid);
    jsonl_number(line, "tid", request->tid);
    add_question(line, request);
    add_answer(line, request);
    if (handling->rule) {
        jsonl_number(line, "line", handling->rule->line);
        jsonl_string(line, "rule", handling->rule->text);
        jsonl_string(line, "action", handling->rule->text + handling->rule->action_at);
    }
    if (handling->delay_ms)
        jsonl_number(line, "delay_ms", handling->delay_ms);
    if (handling->driver_data)
        jsonl_payload(line, "driver", handling->driver_data, handling->driver_length);
    if (handling->refusals)
        jsonl_number(line, "refusals", (int64_t)handling->refusals);
    if (handling->woke_us)
        jsonl_number(line, "woke_us", (int64_t)handling->woke_us);
    if (handling->timeout_ms)
        jsonl_number(line, "timeout_ms", (int64_t)handling->timeout_ms);
    if (handling->is_live)
        jsonl_flag(line, "live", true);
    if (handling->is_withheld)
        jsonl_flag(line, "withheld", true);
    if (request->departure[0])
        jsonl_string(line, "departure", request->departure);
    end_line(start);
}

void recorder_event(const char *key, const char *text)
{
    size_t start;
    if (!begin_line(&start))
        return;
    bytes_format(&trace.backlog, "{\"%s\":", key);
    jsonl_quote(&trace.backlog, text);
    jsonl_number(&trace.backlog, "at_us", (int64_t)(clock_us() - trace.began_us));
    end_line(start);
}

void recorder_note(const char *format, ...)
{
    static atomic_uint notes;
    char text[512];
    va_list arguments;
    if (notes >= MAX_NOTES)
        return;
    notes++;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    fprintf(stderr, "shim: %s\n", text);
    recorder_event("note", text);
}

void recorder_finish(void)
{
    if (!trace.started)
        return;
    recorder_event("control", "stop");
    struct timespec deadline = deadline_in(PATIENCE_MS);
    pthread_mutex_lock(&trace.lock);
    trace.recording = false;
    while (trace.backlog.length || trace.writing)
        if (pthread_cond_timedwait(&trace.drained, &trace.lock, &deadline) == ETIMEDOUT)
            break;
    pthread_mutex_unlock(&trace.lock);
}
