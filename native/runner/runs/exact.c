#include "exact.h"

/* Enough for 20 MB/s at a round trip of 50 ms. */
#define MAX_UNCONFIRMED_BYTES (1024 * 1024)
/* What two pipes can hold, at the largest size that a program may give them. */
#define MAX_REST_BYTES (2 * 1024 * 1024)

/* NULL unless the run is exact. */
static struct spool *spool;
static long long room = MAX_UNCONFIRMED_BYTES, fed;
/* With the reading end open here too, what the program leaves unread can be counted. */
static int input[2] = {-1, -1};
static struct buffer unfed;
static bool input_has_ended;

void exact_init(const struct request *request, struct spool *run_spool, const struct launched *program)
{
    spool = request->exact ? run_spool : NULL;
    memcpy(input, program->input, sizeof input);
}

static void tell(const char *name, long long number, const char *data, size_t size)
{
    if (spool->attached)
        frame_append(&spool->unsent, name, number, data, size);
}

void exact_obey(const struct frame *order)
{
    if (frame_is(order, "shown")) {
        room += order->number;
    } else if (frame_is(order, "shut") && spool) {
        tell("shut", order->number, NULL, 0);
    } else if (frame_is(order, "input") && input[1] != -1) {
        buffer_append(&unfed, order->data, order->size);
        input_has_ended = order->size == 0;
        exact_feed();
    }
}

bool exact_has_room(void)
{
    return room > 0 || !spool->attached;
}

void exact_send(int descriptor, const char *data, size_t size)
{
    if (spool) {
        tell("output", descriptor, data, size);
        room -= (long long)size;
    }
}

void exact_allow_rest(void)
{
    room += MAX_REST_BYTES;
}

int exact_waiting_input(void)
{
    return buffer_size(&unfed) > 0 ? input[1] : -1;
}

void exact_feed(void)
{
    size_t before = buffer_size(&unfed);
    if (!buffer_flush(&unfed, input[1]) || (input_has_ended && buffer_size(&unfed) == 0))
        close_descriptor(&input[1]);
    long long written = (long long)(before - buffer_size(&unfed));
    fed += written;
    if (written > 0)
        tell("fed", written, NULL, 0);
}

void exact_finish(struct buffer *fields)
{
    static char chunk[CHUNK_BYTES];
    if (input[0] == -1)
        return;
    close_descriptor(&input[1]);
    set_nonblocking(input[0]);
    for (ssize_t count; (count = read_some(input[0], chunk, sizeof chunk)) > 0;)
        fed -= count;
    close_descriptor(&input[0]);
    buffer_deinit(&unfed);
    field_add(fields, "input_read", "%lld", fed);
}
