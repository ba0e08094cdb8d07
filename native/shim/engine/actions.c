#include "actions.h"

#include "../base/payloads.h"
#include "backend.h"
#include "driver.h"
#include "readiness.h"
#include "sources.h"
#include "waiting.h"

/* A named byte changes as much as one bit can make it, but a digit stays a digit. */
static void flip_a_bit(const struct rule *rule, uint8_t *data, size_t length, uint64_t noise)
{
    if (rule->amount && rule->amount <= length)
        data[rule->amount - 1] ^= data[rule->amount - 1] >= '0' && data[rule->amount - 1] <= '9' ? 1 : 0x80;
    else if (length)
        data[(noise >> 3) % length] ^= (uint8_t)(1u << (noise & 7));
}

static void alter_write(struct request *request, struct handling *handling, uint64_t noise,
                        struct bytes *sent)
{
    const struct rule *rule = handling->rule;
    if (rule->action == DO_REPLACE) {
        bytes_add(sent, rule->replacement, rule->amount);
    } else {
        bytes_add(sent, request->in, request->in_length);
        flip_a_bit(rule, (uint8_t *)sent->data, sent->length, noise);
    }
    struct request altered = request_copy(request);
    altered.in = (uint8_t *)sent->data;
    altered.in_length = sent->length;
    sources_ask(request, &altered, handling);
    if (rule->action == DO_REPLACE)
        request->result = (int64_t)request->in_length;
}

static void alter_answer(struct request *request, struct handling *handling, uint64_t noise,
                         struct bytes *given)
{
    const struct rule *rule = handling->rule;
    sources_ask(request, request, handling);
    bytes_add(given, request->out, request->error ? 0 : request->out_length);
    if (rule->action == DO_CORRUPT) {
        flip_a_bit(rule, request->out, given->length, noise);
        return;
    }
    if (request->error == EINTR)
        return;
    size_t length = rule->amount < request->out_capacity ? rule->amount : request->out_capacity;
    if (length)
        memcpy(request->out, rule->replacement, length);
    /* A devctl answers with a structure, and keeps whatever lies after the replaced bytes. */
    if (request->op == OP_READ || length > given->length)
        request->out_length = length;
    if (request->op == OP_READ)
        request->result = (int64_t)length;
    request->error = 0;
}

void actions_change_device(const struct rule *rule)
{
    if (rule->action == DO_HANGUP) {
        driver_hang_up();
        waiting_interrupt_others();
        readiness_review();
    } else if (rule->action >= DO_KILL) {
        uint64_t ticket = waiting_begin_hold();
        recorder_event("service", rule->text + rule->action_at);
        waiting_hold(ticket);
        if (rule->action == DO_RESTART)
            backend_cover_again();
    }
}

/* This comes after any delay, so that requests which only wait hold no memory. A device may always give
 * less than it is asked for, and a file may not. */
static void make_room_for_answer(struct request *request)
{
    size_t asked = request->out_capacity;
    if (request->op != OP_READ)
        return;
    request->out = payload_allocate(&request->out_capacity, request->handle->seekable);
    if (request->out_capacity < asked && request->handle->seekable)
        recorder_note("a read by pid %d was cut short: other requests hold all the memory.", request->pid);
}

void actions_answer(struct request *request, struct handling *handling, uint64_t noise,
                    struct bytes *driver_data)
{
    const struct rule *rule = handling->rule;
    if (rule && rule->action == DO_ERRNO)
        request->error = (int)rule->amount;
    else if (rule && rule->action == DO_DELAY)
        sources_delay(request, rule->amount, handling);
    else if (rule)
        actions_change_device(rule);
    if (request->error || (rule && rule->action == DO_EOF))
        return;
    make_room_for_answer(request);
    if (rule && (rule->action == DO_CORRUPT || rule->action == DO_REPLACE)) {
        (request->op == OP_WRITE ? alter_write : alter_answer)(request, handling, noise, driver_data);
        handling->driver_data = (uint8_t *)driver_data->data;
        handling->driver_length = driver_data->length;
        return;
    }
    struct request altered = request_copy(request);
    /* The driver is asked for less, so the rest stays with it, as after a real short read. */
    if (rule && rule->action == DO_SHORT && altered.out_capacity > rule->amount)
        altered.out_capacity = rule->amount;
    if (rule && rule->action == DO_SHORT && altered.in_length > rule->amount)
        altered.in_length = rule->amount;
    sources_ask(request, &altered, handling);
    request->status = altered.status;
}
