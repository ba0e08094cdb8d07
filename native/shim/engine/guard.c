#include "guard.h"

#include <poll.h>

#include "../base/jsonl.h"
#include "../base/system.h"
#include "../scenarios/names.h"
#include "driver.h"

#define PATIENCE_MS 1000
#define ANYWHERE (-1)

struct known {
    enum op op;
    int64_t cmd, argument, offset;
    const uint8_t *data;
    size_t length;
};

/* What a client has written and the driver has not got, and what the driver left of a known write. */
struct unsent {
    struct known owed;
    int64_t offset;
    size_t length;
    uint8_t data[];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_loaded;
/* Once this is set, the list does not change. */
static atomic_bool is_guarding;
static struct known *known;
static size_t count;

static void add_known(struct known entry)
{
    if (count % 1024 == 0)
        known = shim_resize(known, (count + 1024) * sizeof *known);
    known[count++] = entry;
}

bool guard_load(struct bytes *trace)
{
    char *rest;
    bytes_add(trace, "", 0);
    for (char *line = strtok_r(trace->data, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        struct jsonl_object object;
        if (!jsonl_parse(line, strlen(line), &object))
            return false;
        struct jsonl_span op = jsonl_get(&object, "op"), in = jsonl_get(&object, "in");
        struct known entry = {.op = jsonl_is(op, "write") ? OP_WRITE : OP_DEVCTL, .offset = ANYWHERE};
        if (!jsonl_decode(&in) || !jsonl_get_number(&object, "cmd", &entry.cmd) ||
            !jsonl_get_number(&object, "arg", &entry.argument) ||
            !jsonl_get_number(&object, "offset", &entry.offset))
            return false;
        entry.data = (uint8_t *)in.start;
        entry.length = in.length;
        if (jsonl_is(op, OP_NAMES[entry.op]))
            add_known(entry);
    }
    return is_loaded = true;
}

static int64_t offset_of(const struct request *request)
{
    return request->positioned && !request->handle->appends ? request->offset : ANYWHERE;
}

void guard_begin(const struct request *clean)
{
    pthread_mutex_lock(&lock);
    if (is_loaded && !is_guarding && clean && (clean->op == OP_WRITE || clean->op == OP_DEVCTL)) {
        struct bytes copy = {0};
        bytes_add(&copy, clean->in, clean->in_length);
        add_known((struct known){clean->op, clean->cmd, (int64_t)clean->argument, offset_of(clean),
                                 (uint8_t *)copy.data, copy.length});
    }
    is_guarding = is_loaded;
    pthread_mutex_unlock(&lock);
}

/* Whether one of the two begins with the other, at the same place. */
static bool agrees(const struct known *entry, const uint8_t *data, size_t length, int64_t offset)
{
    size_t shorter = entry->length < length ? entry->length : length;
    return (entry->offset == ANYWHERE || entry->offset == offset) &&
           (!shorter || memcmp(entry->data, data, shorter) == 0);
}

static bool is_known_devctl(const struct request *request)
{
    for (const struct known *entry = known; count && entry < known + count; entry++)
        if (entry->op == OP_DEVCTL && entry->cmd == request->cmd &&
            entry->argument == (int64_t)request->argument && entry->length == request->in_length &&
            agrees(entry, request->in, request->in_length, ANYWHERE))
            return true;
    return request->named && request->named->kind == HARMLESS;
}

/* The known write that best explains `data`: itself, one that it is the start of, or its longest start. */
static const struct known *find_write(const uint8_t *data, size_t length, int64_t offset)
{
    const struct known *best = NULL;
    for (const struct known *entry = known; count && entry < known + count; entry++) {
        if (entry->op != OP_WRITE || !entry->length || !agrees(entry, data, length, offset))
            continue;
        if (entry->length == length)
            return entry;
        if (!best || entry->length > best->length)
            best = entry;
    }
    return best;
}

static struct unsent *swap_unsent(struct handle *handle, struct unsent *next)
{
    pthread_mutex_lock(&lock);
    struct unsent *before = handle->unsent;
    handle->unsent = next;
    pthread_mutex_unlock(&lock);
    return before;
}

/* The client believes that part of this was written long ago, so a driver that is full is waited for. */
static int send_whole(const struct request *request, const struct known *write, int64_t offset)
{
    for (size_t done = 0; done < write->length;) {
        struct request part = {.op = OP_WRITE, .handle = request->handle};
        part.nonblocking = request->nonblocking;
        part.positioned = request->positioned;
        part.offset = offset + (int64_t)done;
        part.in = write->data + done;
        part.in_length = write->length - done;
        driver_call(&part);
        struct pollfd room = {.fd = request->handle->fd, .events = POLLOUT};
        if (part.error ? part.error != EAGAIN || poll(&room, 1, PATIENCE_MS) <= 0 : part.result == 0)
            return part.error ? part.error : EIO;
        done += (size_t)part.result;
    }
    return 0;
}

/* Passes on a write that is `whole`, and remembers what the driver did not take. */
static void pass_on(struct request *request, struct known whole)
{
    request->in_length = whole.length;
    driver_call(request);
    size_t taken = request->error ? 0 : (size_t)request->result;
    if (taken >= whole.length)
        return;
    struct unsent *left = shim_zeroed(sizeof *left);
    left->owed =
        (struct known){.offset = ANYWHERE, .data = whole.data + taken, .length = whole.length - taken};
    free(swap_unsent(request->handle, left));
}

/* Sends the known writes that `unsent` holds, and keeps the start of the next. */
static bool send_known(struct request *request, struct unsent *unsent)
{
    bool is_placed = offset_of(request) != ANYWHERE;
    const struct known *write;
    size_t at = 0;
    for (; at < unsent->length && !request->error; at += write->length) {
        int64_t offset = unsent->offset + (int64_t)at;
        write = find_write(unsent->data + at, unsent->length - at, is_placed ? offset : ANYWHERE);
        if (write && write->length <= unsent->length - at) {
            request->error = send_whole(request, write, offset);
            continue;
        }
        memmove(unsent->data, unsent->data + at, unsent->length -= at);
        unsent->offset = offset;
        free(write ? swap_unsent(request->handle, unsent) : unsent);
        return write != NULL;
    }
    free(unsent);
    return true;
}

static struct unsent *joined(struct unsent *before, const struct request *request)
{
    size_t earlier = before ? before->length : 0;
    struct unsent *unsent = shim_resize(before, sizeof *unsent + earlier + request->in_length);
    unsent->owed = (struct known){0};
    unsent->offset = earlier ? unsent->offset : request->offset;
    memcpy(unsent->data + earlier, request->in, request->in_length);
    unsent->length = earlier + request->in_length;
    return unsent;
}

static bool guard_write(struct request *request)
{
    struct unsent *unsent = swap_unsent(request->handle, NULL);
    int64_t offset = offset_of(request);
    struct known owed = unsent ? unsent->owed : (struct known){0};
    request->result = (int64_t)request->in_length;
    if (unsent && unsent->length &&
        (offset == ANYWHERE || offset == unsent->offset + (int64_t)unsent->length)) {
        size_t earlier = unsent->length;
        unsent = joined(unsent, request);
        const struct known *write =
            find_write(unsent->data, unsent->length, offset == ANYWHERE ? ANYWHERE : unsent->offset);
        if (write && write->length > earlier)
            return send_known(request, unsent);
    }
    /* What was held has not been continued, so it is never sent. */
    free(unsent);
    const struct known *write = find_write(request->in, request->in_length, offset);
    if (owed.length && owed.length <= request->in_length && agrees(&owed, request->in, owed.length, offset))
        pass_on(request, owed);
    else if (write && write->length == request->in_length)
        pass_on(request, *write);
    else
        return send_known(request, joined(NULL, request));
    return true;
}

bool guard_call(struct request *request)
{
    if (is_guarding && request->op == OP_WRITE && request->in_length)
        return guard_write(request);
    if (is_guarding && request->op == OP_DEVCTL && !is_known_devctl(request)) {
        request->error = request->out_capacity ? EIO : 0;
        return false;
    }
    driver_call(request);
    return true;
}
