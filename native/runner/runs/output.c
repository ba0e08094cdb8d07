#include "output.h"

#include "exact.h"

#define TAIL_BYTES 65536
#define LATEST_PERIOD_MS 500
#define MAX_READS_AT_ONCE 32
/* A report's first line begins with a path or a pid, and its stacks follow. */
#define EXCERPT_BEFORE 1024
#define EXCERPT_AFTER 16384
#define MAX_EXCERPTED_BYTES (512 * 1024)

struct stream {
    const char *name, *end_name, *latest_name;
    int fd;
    struct stat file;
    /* Offsets: of the end, of the end of the start that was kept, and of the end of what was last shown. */
    long long seen, kept, shown;
    /* The bytes just before `seen`. */
    struct buffer recent;
};

static struct stream streams[2] = {
    {.name = "stdout", .end_name = "end_stdout", .latest_name = "latest_stdout", .fd = -1},
    {.name = "stderr", .end_name = "end_stderr", .latest_name = "latest_stderr", .fd = -1},
};
static const struct request *request;
static struct spool *spool;
static const char *awaited;
static bool lost;

void output_init(const struct request *run_request, struct spool *run_spool, const struct launched *program)
{
    request = run_request;
    spool = run_spool;
    awaited = request->awaited_output;
    for (int i = 0; i < 2; i++) {
        streams[i].fd = program->output[i];
        streams[i].file = program->output_files[i];
    }
}

static long long later(long long a, long long b)
{
    return a > b ? a : b;
}

static long long oldest_held(const struct stream *stream)
{
    return stream->seen - (long long)buffer_size(&stream->recent);
}

static const char *held_at(const struct stream *stream, long long offset)
{
    return buffer_data(&stream->recent) + (offset - oldest_held(stream));
}

/* The offset of the first `text` that ends after `offset`, or -1. */
static long long find_after(const struct stream *stream, const char *text, long long offset)
{
    size_t size = strlen(text);
    long long from = later(oldest_held(stream), offset - (long long)size + 1);
    const char *first = held_at(stream, from), *end = held_at(stream, stream->seen);
    /* Not memmem, which QNX 7.1 is not known to have. */
    for (const char *at = first; at < end && (at = memchr(at, text[0], (size_t)(end - at))); at++)
        if ((size_t)(end - at) >= size && memcmp(at, text, size) == 0)
            return from + (at - first);
    return -1;
}

static long long find_report_after(const struct stream *stream, long long offset)
{
    long long headed = find_after(stream, "Sanitizer: ", offset);
    long long plain = find_after(stream, "runtime error: ", offset);
    return headed == -1 || (plain != -1 && plain < headed) ? plain : headed;
}

/* A program goes on after most reports of UBSan and TSan, so these may lie anywhere in its output. */
static void keep_excerpts(const struct stream *stream, long long fresh_at)
{
    static long long sent, until, total;
    for (long long searched = fresh_at; total < MAX_EXCERPTED_BYTES;) {
        long long found = find_report_after(stream, searched);
        bool extends = found != -1 && found - EXCERPT_BEFORE <= until;
        long long end = until < stream->seen ? until : stream->seen;
        if (!extends && end > sent) {
            spool_add(spool, "excerpt", sent, held_at(stream, sent), (size_t)(end - sent));
            total += end - sent;
            sent = end;
        }
        if (found == -1)
            return;
        if (!extends)
            sent = later(sent, later(oldest_held(stream), found - EXCERPT_BEFORE));
        until = found + EXCERPT_AFTER;
        if ((searched = found + (long long)sizeof "runtime error: ") > stream->seen)
            searched = stream->seen;
    }
}

static void keep_start(struct stream *stream, const char *data, size_t size)
{
    /* After a gap nothing more is added to it. */
    long long room = stream->kept == stream->seen ? request->max_output - stream->kept : 0;
    size = (long long)size < room ? size : (size_t)room;
    if (size > 0 && spool_add(spool, stream->name, stream->kept, data, size))
        stream->shown = stream->kept += (long long)size;
    else if (size > 0)
        lost = true;
}

static void take(struct stream *stream, const char *data, size_t size)
{
    long long fresh_at = stream->seen;
    keep_start(stream, data, size);
    buffer_append(&stream->recent, data, size);
    stream->seen += (long long)size;
    if (awaited && find_after(stream, awaited, fresh_at) != -1) {
        spool_add(spool, "heard", 0, NULL, 0);
        awaited = NULL;
    }
    if (stream == &streams[1])
        keep_excerpts(stream, fresh_at);
    if (buffer_size(&stream->recent) > TAIL_BYTES)
        stream->recent.start = stream->recent.end - TAIL_BYTES;
}

int output_descriptor(int index)
{
    return streams[index].fd;
}

void output_close(int index)
{
    close_descriptor(&streams[index].fd);
}

bool output_read(int index)
{
    static char chunk[CHUNK_BYTES];
    if (!exact_has_room())
        return false;
    ssize_t count = read_some(streams[index].fd, chunk, sizeof chunk);
    if (count > 0) {
        exact_send(STDOUT_FILENO + index, chunk, (size_t)count);
        take(&streams[index], chunk, (size_t)count);
    } else if (count == 0 || errno != EAGAIN) {
        output_close(index);
    }
    return count > 0;
}

void output_catch_up(void)
{
    for (int index = 0; index < 2; index++)
        for (int i = 0; i < MAX_READS_AT_ONCE && output_read(index); i++)
            continue;
}

int64_t output_show_latest(void)
{
    static int64_t due_at;
    if (request->exact || (streams[0].shown == streams[0].seen && streams[1].shown == streams[1].seen))
        return INT64_MAX;
    if (now_ms() < due_at)
        return due_at;
    if (spool_has_idle_listener(spool, request->directory)) {
        struct buffer frames = {0};
        for (struct stream *stream = streams; stream < streams + 2; stream++) {
            long long from = later(stream->shown, oldest_held(stream));
            if (from < stream->seen)
                frame_append(&frames, stream->latest_name, from, held_at(stream, from),
                             (size_t)(stream->seen - from));
            stream->shown = stream->seen;
        }
        spool_tell_listener(spool, request->directory, &frames);
    }
    return due_at = now_ms() + LATEST_PERIOD_MS;
}

int output_index_of(const struct stat *file)
{
    for (int i = 0; i < 2; i++)
        if (file->st_dev == streams[i].file.st_dev && file->st_ino == streams[i].file.st_ino)
            return i;
    return -1;
}

void output_add_unwritten(int index, const char *data, size_t size, bool may_repeat)
{
    struct stream *stream = &streams[index];
    output_catch_up();
    size_t compared = size < TAIL_BYTES ? size : TAIL_BYTES;
    if (!may_repeat || compared > buffer_size(&stream->recent) ||
        memcmp(held_at(stream, stream->seen - (long long)compared), data + size - compared, compared) != 0)
        take(stream, data, size);
}

void output_finish(struct buffer *fields)
{
    for (struct stream *stream = streams; stream < streams + 2; stream++) {
        if (stream->kept < stream->seen &&
            !spool_add(spool, stream->end_name, oldest_held(stream), buffer_data(&stream->recent),
                       buffer_size(&stream->recent)))
            lost = true;
        stream->shown = stream->seen;
        close_descriptor(&stream->fd);
        buffer_deinit(&stream->recent);
    }
    field_add(fields, "output_lost", "%d", lost);
    field_add(fields, "stdout_bytes", "%lld", streams[0].seen);
    field_add(fields, "stderr_bytes", "%lld", streams[1].seen);
}
