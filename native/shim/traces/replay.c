#include "replay.h"

#include <stdarg.h>

#include "../base/errors.h"
#include "../base/jsonl.h"
#include "../base/system.h"
#include "recorder.h"

struct record {
    enum op op;
    int64_t number, handle, size, offset, cmd, result, delay_ms;
    int error;
    bool seekable, served;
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
    struct queue queues[OP_ANY];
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
    if (!jsonl_get_number(object, "version", &version) || version != TRACE_VERSION)
        return "this shim reads traces of version 1; use a newer one";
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
            enqueue(&open->opened->queues[record->op], record);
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

uint32_t replay_answer(struct replay *replay, struct request *request, struct request *asked)
{
    struct queue *queue = request->op == OP_STAT   ? &replay->stats
                          : request->op == OP_OPEN ? &replay->opens
                                                   : &request->handle->recorded->queues[request->op];
    uint32_t delay_ms = 0;
    pthread_mutex_lock(&replay->lock);
    struct record *record = queue->first;
    if (!record && request->op == OP_STAT) {
        /* Libraries and shells stat as they please, so another stat is no departure. */
        request->status = replay->device;
    } else if (!record) {
        depart(asked, "the trace has no further %s here", OP_NAMES[request->op]);
        request->error = EIO;
    } else if (request->op == OP_DEVCTL && request->cmd != record->cmd) {
        depart(asked,
               "its command is 0x%08" PRIx32 ", and that of request %" PRId64
               " of the trace was 0x%08" PRIx32,
               request->cmd, record->number, (uint32_t)record->cmd);
        request->error = EIO;
    } else {
        if (!record->served) {
            compare(record, asked);
            delay_ms = (uint32_t)record->delay_ms;
        }
        record->served = true;
        if (serve(record, request))
            queue->first = record->next;
    }
    pthread_mutex_unlock(&replay->lock);
    return delay_ms;
}

bool replay_leftovers(struct replay *replay, char *text, size_t size)
{
    const struct record *first = NULL;
    size_t left = 0;
    pthread_mutex_lock(&replay->lock);
    for (size_t i = 0; i < replay->count; i++)
        if (!replay->records[i].served && replay->records[i].op != OP_STAT && left++ == 0)
            first = &replay->records[i];
    pthread_mutex_unlock(&replay->lock);
    if (first)
        snprintf(text, size,
                 "%zu of the trace's requests were never made; the first is request %" PRId64 " (%s)", left,
                 first->number, OP_NAMES[first->op]);
    return first != NULL;
}
