#include "replay.h"

#include <fcntl.h>
#include <poll.h>
#include <stdarg.h>

#include "../base/errors.h"
#include "../base/jsonl.h"
#include "../base/system.h"
#include "recorder.h"

/* How far a request is looked for, when threads make theirs in another order. */
#define MAX_SEARCHED 100000

struct record {
    enum op op;
    int64_t number, handle, tid, size, offset, cmd, result, delay_ms, refusals, took_us;
    int error, access;
    short events;
    enum direction direction;
    bool seekable, served, is_used_up;
    struct jsonl_span in, out;
    int64_t mode, length, uid, gid, mtime;
    struct record *next;
    struct recorded_open *opened;
};

struct queue {
    struct record *first, *last;
};

/* A queue for each operation, so that a reading and a writing thread may interleave in any order. */
struct recorded_open {
    struct queue queues[OP_ANY], output_polls;
    int64_t last_served[DIRECTIONS];
};

struct replay {
    pthread_mutex_t lock;
    struct bytes text;
    struct stat device;
    struct record *records;
    size_t count, capacity;
    struct queue opens, stats;
};

static bool read_status(const struct jsonl_object *object, struct record *record)
{
    return jsonl_get_number(object, "mode", &record->mode) &&
           jsonl_get_number(object, "length", &record->length) &&
           jsonl_get_number(object, "uid", &record->uid) && jsonl_get_number(object, "gid", &record->gid) &&
           jsonl_get_number(object, "mtime", &record->mtime) && record->length >= 0;
}

static struct stat status_of(const struct record *record)
{
    struct stat status = {.st_mode = (mode_t)record->mode, .st_size = (off_t)record->length, .st_nlink = 1};
    status.st_uid = (uid_t)record->uid;
    status.st_gid = (gid_t)record->gid;
    status.st_mtime = (time_t)record->mtime;
    return status;
}

static const char *read_header(struct replay *replay, const struct jsonl_object *object)
{
    struct record header = {.mode = S_IFCHR | 0666};
    int64_t version = 0;
    if (!jsonl_is(jsonl_get(object, "format"), TRACE_FORMAT))
        return "this is not the first line of a trace";
    if (!jsonl_get_number(object, "version", &version) || version < 1 || version > TRACE_VERSION)
        return "this shim reads traces up to version 2; use a newer one";
    if (!read_status(object, &header))
        return "a number is not valid";
    replay->device = status_of(&header);
    return NULL;
}

static const char *read_record(struct replay *replay, const struct jsonl_object *object)
{
    struct jsonl_span op = jsonl_get(object, "op"), error = jsonl_get(object, "errno");
    struct record record = {.offset = -1, .in = jsonl_get(object, "in"), .out = jsonl_get(object, "out")};
    if (!op.start)
        return NULL;
    while (!jsonl_is(op, OP_NAMES[record.op]))
        if (++record.op == OP_ANY)
            return "the operation is unknown";
    if (!jsonl_get_number(object, "n", &record.number) ||
        !jsonl_get_number(object, "handle", &record.handle) ||
        !jsonl_get_number(object, "tid", &record.tid) ||
        !jsonl_get_number(object, "refusals", &record.refusals) ||
        !jsonl_get_number(object, "took_us", &record.took_us) ||
        !jsonl_get_number(object, "size", &record.size) ||
        !jsonl_get_number(object, "offset", &record.offset) ||
        !jsonl_get_number(object, "cmd", &record.cmd) ||
        !jsonl_get_number(object, "result", &record.result) ||
        !jsonl_get_number(object, "delay_ms", &record.delay_ms) || !read_status(object, &record) ||
        record.delay_ms < 0 || record.delay_ms > UINT32_MAX || (record.op != OP_DEVCTL && record.result < 0))
        return "a number is not valid";
    if (!jsonl_decode(&record.in) || !jsonl_decode(&record.out))
        return "a payload is not base64";
    if (error.start && !(record.error = error_named(error.start, error.length)))
        record.error = EIO;
    record.seekable = jsonl_is(jsonl_get(object, "seekable"), "true");
    struct jsonl_span access = jsonl_get(object, "access"), ready = jsonl_get(object, "ready");
    record.access = jsonl_is(access, "rw") ? O_RDWR : jsonl_is(access, "w") ? O_WRONLY : O_RDONLY;
    record.direction = jsonl_is(jsonl_get(object, "awaits"), "output") ? OUTPUT : INPUT;
    if (ready.start)
        record.events = jsonl_is(ready, "hangup")  ? POLLHUP | POLLERR
                        : jsonl_is(ready, "error") ? POLLERR
                                                   : POLLIN;
    if (replay->count == replay->capacity) {
        replay->capacity = replay->capacity * 2 + 64;
        replay->records = shim_resize(replay->records, replay->capacity * sizeof record);
    }
    replay->records[replay->count++] = record;
    return NULL;
}

static void enqueue(struct queue *queue, struct record *record)
{
    *(queue->first ? &queue->last->next : &queue->first) = record;
    queue->last = record;
}

static int by_arrival(const void *left, const void *right)
{
    int64_t a = ((const struct record *)left)->number, b = ((const struct record *)right)->number;
    return (a > b) - (a < b);
}

/* A handle is numbered like the request that opened it. */
static const char *link_records(struct replay *replay)
{
    if (replay->count)
        qsort(replay->records, replay->count, sizeof *replay->records, by_arrival);
    for (struct record *record = replay->records; replay->count && record < replay->records + replay->count;
         record++) {
        if (record->op == OP_STAT) {
            enqueue(&replay->stats, record);
        } else if (record->op == OP_OPEN) {
            record->opened = shim_zeroed(sizeof *record->opened);
            enqueue(&replay->opens, record);
        } else {
            struct record key = {.number = record->handle};
            struct record *open = bsearch(&key, replay->records, replay->count, sizeof key, by_arrival);
            if (!open || !open->opened)
                return "a request belongs to no open in the trace";
            enqueue(record->direction == OUTPUT ? &open->opened->output_polls
                                                : &open->opened->queues[record->op],
                    record);
        }
    }
    return NULL;
}

struct replay *replay_load(struct bytes *trace, unsigned *line, const char **problem)
{
    struct replay *replay = shim_zeroed(sizeof *replay);
    pthread_mutex_init(&replay->lock, NULL);
    bytes_add(trace, "", 0);
    replay->text = *trace;
    *trace = (struct bytes){0};
    char *at = replay->text.data, *end = at + replay->text.length;
    bool has_header = false;
    if (strncmp(at, "\xef\xbb\xbf", 3) == 0)
        at += 3;
    *problem = NULL;
    for (*line = 0; at < end && !*problem;) {
        char *newline = memchr(at, '\n', (size_t)(end - at));
        size_t length = (size_t)((newline ? newline : end) - at);
        struct jsonl_object object;
        ++*line;
        if (jsonl_parse(at, length, &object)) {
            *problem = has_header ? read_record(replay, &object) : read_header(replay, &object);
            has_header = true;
        } else if (newline && strspn(at, " \t\r") < length) {
            /* Without a newline it is where a shim was killed, and all before it stands. */
            *problem = "this is not a JSON object";
        }
        at = newline ? newline + 1 : end;
    }
    if (!*problem)
        *problem = has_header ? link_records(replay) : "this is not a trace";
    if (!*problem)
        return replay;
    replay_free(replay);
    return NULL;
}

void replay_free(struct replay *replay)
{
    for (size_t i = 0; i < replay->count; i++)
        free(replay->records[i].opened);
    free(replay->records);
    bytes_free(&replay->text);
    pthread_mutex_destroy(&replay->lock);
    free(replay);
}

const struct stat *replay_device(const struct replay *replay)
{
    return &replay->device;
}

static void PRINTF_LIKE(2) depart(struct request *asked, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(asked->departure, sizeof asked->departure, format, arguments);
    va_end(arguments);
}

static void compare(const struct record *record, struct request *asked)
{
    size_t same = 0;
    while (same < asked->in_length && same < record->in.length &&
           asked->in[same] == (uint8_t)record->in.start[same])
        same++;
    if (asked->op == OP_READ && (int64_t)asked->out_capacity != record->size)
        depart(asked, "it asks for %zu bytes, and request %" PRId64 " of the trace asked for %" PRId64,
               asked->out_capacity, record->number, record->size);
    else if (asked->positioned && record->offset >= 0 && asked->offset != record->offset)
        depart(asked, "it is at offset %" PRId64 ", and request %" PRId64 " of the trace was at %" PRId64,
               asked->offset, record->number, record->offset);
    else if (same < asked->in_length || same < record->in.length)
        depart(asked, "its data differs from that of request %" PRId64 " of the trace at byte %zu",
               record->number, same);
}

/* True when the record is used up. A smaller read leaves the rest for the next one. */
static bool serve(struct record *record, struct request *request)
{
    request->error = record->error;
    request->result = record->result;
    request->out_length =
        record->out.length < request->out_capacity ? record->out.length : request->out_capacity;
    if (request->out_length) {
        memcpy(request->out, record->out.start, request->out_length);
        record->out.start += request->out_length;
        record->out.length -= request->out_length;
        record->offset += record->offset >= 0 ? (int64_t)request->out_length : 0;
    }
    if (request->op == OP_OPEN) {
        request->handle->recorded = record->opened;
        request->handle->seekable = record->seekable;
    } else if (request->op == OP_STAT) {
        request->status = status_of(record);
    } else if (request->op == OP_READ) {
        request->result = (int64_t)request->out_length;
    } else if (request->op == OP_WRITE) {
        bool cut =
            record->result < (int64_t)record->in.length && record->result < (int64_t)request->in_length;
        request->result = cut ? record->result : (int64_t)request->in_length;
    }
    return request->op != OP_READ || record->out.length == 0;
}

static struct record *head_of(struct queue *queue)
{
    while (queue->first && queue->first->is_used_up)
        queue->first = queue->first->next;
    return queue->first;
}

static bool is_same_request(const struct record *record, const struct request *request)
{
    if (request->op == OP_OPEN)
        return record->access == (request->open_flags & O_ACCMODE);
    return (!request->positioned || record->offset < 0 || record->offset == request->offset) &&
           record->cmd == request->cmd && record->in.length == request->in_length &&
           (!request->in_length || memcmp(record->in.start, request->in, request->in_length) == 0);
}

/* Finds the request further on, since threads may have changed the order. One thread's requests keep theirs,
 * unless they name their place. That may be on another open, as threads open in any order too. */
static struct record *find_same(struct replay *replay, struct record *head, const struct request *request)
{
    bool is_placed = request->positioned && !request->handle->appends;
    size_t searched = 0;
    for (struct record *record = head; record && searched++ < MAX_SEARCHED; record = record->next)
        if (!record->is_used_up && (record == head || is_placed || record->tid != head->tid) &&
            is_same_request(record, request))
            return record;
    for (size_t i = 0; is_placed && i < replay->count && searched++ < 2 * MAX_SEARCHED; i++) {
        struct record *record = &replay->records[i];
        if (record->op == request->op && !record->is_used_up && record->offset >= 0 &&
            is_same_request(record, request))
            return record;
    }
    return NULL;
}

static struct record *find_record(struct replay *replay, const struct request *request)
{
    if (request->op == OP_STAT)
        return head_of(&replay->stats);
    if (request->op != OP_OPEN && !request->handle->recorded)
        return NULL;
    struct queue *queue =
        request->op == OP_OPEN ? &replay->opens : &request->handle->recorded->queues[request->op];
    struct record *head = head_of(queue), *same = find_same(replay, head, request);
    return same ? same : head;
}

static void note_progress(const struct record *record, struct handle *handle)
{
    if (!handle || !handle->recorded)
        return;
    struct record *next_read = head_of(&handle->recorded->queues[OP_READ]);
    handle->recorded_input = next_read ? (long)next_read->out.length : -1;
    if (record->op == OP_READ || record->op == OP_WRITE)
        handle->recorded->last_served[record->op == OP_READ ? INPUT : OUTPUT] = record->number;
}

/* Libraries and shells make these as they please, and a trace of version 1 has only stats. */
static bool is_optional(enum op op)
{
    return op >= OP_STAT;
}

bool replay_answer(struct replay *replay, struct request *request, struct request *asked, bool may_lack,
                   uint32_t *delay_ms)
{
    pthread_mutex_lock(&replay->lock);
    struct record *record = find_record(replay, asked);
    bool is_answered = true,
         is_recorded = record && (request->op != OP_DEVCTL || request->cmd == record->cmd);
    if (is_recorded) {
        if (!record->served) {
            compare(record, asked);
            *delay_ms = (uint32_t)record->delay_ms;
        }
        record->served = true;
        record->is_used_up = serve(record, request);
        note_progress(record, request->handle);
    } else if (may_lack) {
        is_answered = false;
    } else if (is_optional(request->op)) {
        request->status = replay->device;
    } else if (!record) {
        depart(asked, "the trace has no further %s here", OP_NAMES[request->op]);
        request->error = EIO;
    } else {
        depart(asked,
               "its command is 0x%08" PRIx32 ", and that of request %" PRId64
               " of the trace was 0x%08" PRIx32,
               request->cmd, record->number, (uint32_t)record->cmd);
        request->error = EIO;
    }
    pthread_mutex_unlock(&replay->lock);
    return is_answered;
}

struct recorded_wait replay_wait(struct replay *replay, const struct request *request)
{
    struct recorded_open *opened = request->handle->recorded;
    struct recorded_wait found = {0};
    if (!opened)
        return found;
    bool is_input = request->direction == INPUT;
    pthread_mutex_lock(&replay->lock);
    struct queue *polls = is_input ? &opened->queues[OP_POLL] : &opened->output_polls;
    struct record *wait, *transfer = head_of(&opened->queues[is_input ? OP_READ : OP_WRITE]);
    /* A client may poll more or less often than it did, so a wait belongs to the transfer that it preceded.
     */
    while ((wait = head_of(polls)) && wait->number < opened->last_served[request->direction] && wait->events)
        wait->is_used_up = true;
    if (wait && (!transfer || (wait->number < transfer->number && !transfer->served))) {
        wait->is_used_up = true;
        found = (struct recorded_wait){(uint32_t)wait->refusals, (uint32_t)wait->took_us, wait->events};
    }
    pthread_mutex_unlock(&replay->lock);
    return found;
}

bool replay_leftovers(struct replay *replay, char *text, size_t size)
{
    const struct record *first = NULL;
    size_t left = 0;
    pthread_mutex_lock(&replay->lock);
    for (size_t i = 0; i < replay->count; i++)
        if (!replay->records[i].served && !is_optional(replay->records[i].op) && left++ == 0)
            first = &replay->records[i];
    pthread_mutex_unlock(&replay->lock);
    if (first)
        snprintf(text, size,
                 "%zu of the trace's requests were never made; the first is request %" PRId64 " (%s)", left,
                 first->number, OP_NAMES[first->op]);
    return first != NULL;
}
