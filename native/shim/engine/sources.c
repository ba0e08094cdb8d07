#include "sources.h"

#include "../base/system.h"
#include "driver.h"
#include "guard.h"
#include "waiting.h"

#define WAIT_FOR_STOP_MS 60000

static struct replay *replay;
static bool has_driver = true, holds_at_end;

void sources_start(struct replay *replayed, enum past_trace past)
{
    replay = replayed;
    has_driver = !replay || past == PAST_TRACE_GOES_TO_DRIVER;
    holds_at_end = past == PAST_TRACE_IS_HELD;
}

void sources_tell_of_limit(void)
{
    static atomic_bool has_told;
    if (!atomic_exchange(&has_told, true))
        recorder_event("control", "limit");
}

bool sources_await_stop(struct request *request)
{
    sources_tell_of_limit();
    return sources_delay(request, WAIT_FOR_STOP_MS, &(struct handling){0});
}

struct replay *sources_replay(void)
{
    return replay;
}

bool sources_delay(struct request *request, uint32_t milliseconds, struct handling *handling)
{
    uint64_t began_us = clock_us();
    bool lasted = waiting_delay(request, milliseconds);
    uint64_t waited_ms = (clock_us() - began_us) / 1000;
    handling->delay_ms += waited_ms < milliseconds ? (uint32_t)waited_ms : milliseconds;
    if (!lasted)
        request->error = EINTR;
    return lasted;
}

/* As a terminal that was unplugged: it is at its end, and all else fails. */
static bool answer_if_hung_up(struct request *request)
{
    if (!request->handle || !action_applies(DO_HANGUP, request->op) || !handle_is_hung_up(request->handle))
        return false;
    request->error = request->op == OP_READ ? 0 : EIO;
    request->result = 0;
    request->out_length = 0;
    return true;
}

/* False if the request has its answer, which is that nothing came. */
static bool await_end_of_silence(struct request *request, struct handling *handling)
{
    if (request->op != OP_READ && request->op != OP_WRITE)
        return true;
    uint32_t left_ms = handle_silence_ms(request->handle, request->op == OP_READ ? INPUT : OUTPUT);
    if (left_ms && request->nonblocking)
        request->error = EAGAIN;
    if (left_ms && (request->nonblocking || (request->op == OP_READ && request->handle->has_read_timeout)))
        return false;
    return !left_ms || sources_delay(request, left_ms, handling);
}

/* A driver that is to take over needs the opens and the settings that were replayed, and a file its data. */
static void keep_driver_in_step(const struct request *replayed, struct handling *handling)
{
    bool is_needed = replayed->op == OP_OPEN || (replayed->op == OP_DEVCTL && !replayed->out_capacity) ||
                     (replayed->op == OP_WRITE && replayed->handle->seekable);
    if (replayed->error || !is_needed || (replayed->op != OP_OPEN && replayed->handle->fd < 0))
        return;
    struct request copy = request_copy(replayed);
    copy.in_length = replayed->op == OP_WRITE ? (size_t)replayed->result : copy.in_length;
    handling->is_withheld = !guard_call(&copy);
    if (copy.error && copy.op == OP_OPEN)
        recorder_note("the driver cannot be opened (%s), so it will not take over from the trace.",
                      strerror(copy.error));
}

static void ask_replay_or_driver(struct request *request, struct request *altered, struct handling *handling)
{
    bool reaches_driver =
        has_driver && (!request->handle || request->op == OP_OPEN || request->handle->fd >= 0);
    uint32_t delay_ms = 0;
    bool is_held = holds_at_end && request->op <= OP_DEVCTL;
    bool is_replayed =
        replay && replay_answer(replay, altered, request, reaches_driver || is_held, &delay_ms);
    if (!is_replayed && is_held) {
        altered->error = sources_await_stop(request) ? EIO : EINTR;
        return;
    }
    if (!is_replayed) {
        handling->is_live = replay && request->op <= OP_DEVCTL;
        handling->is_withheld = !guard_call(altered);
        return;
    }
    if (has_driver)
        keep_driver_in_step(altered, handling);
    if (delay_ms && !sources_delay(request, delay_ms, handling))
        altered->error = EINTR;
}

void sources_ask(struct request *request, struct request *altered, struct handling *handling)
{
    if (answer_if_hung_up(request))
        return;
    if (await_end_of_silence(request, handling)) {
        ask_replay_or_driver(request, altered, handling);
        request->error = altered->error;
        request->result = altered->result;
        request->out_length = altered->out_length;
    }
    if (request->error == EINTR)
        answer_if_hung_up(request);
}
