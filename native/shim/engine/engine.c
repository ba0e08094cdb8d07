#include "engine.h"

#include "../base/jsonl.h"
#include "../base/system.h"
#include "../traces/recorder.h"
#include "backend.h"
#include "driver.h"
#include "waiting.h"

#define MAX_SPOKEN_DEPARTURES 20

static struct {
    pthread_mutex_t lock;
    struct scenario scenario;
    struct replay *replay;
    bool paused;
    uint64_t requests, of_op[OP_ANY], injected;
    atomic_uint departures;
} engine = {.lock = PTHREAD_MUTEX_INITIALIZER};

void engine_start(struct replay *replay)
{
    engine.replay = replay;
    waiting_start();
}

void engine_stop(void)
{
    char leftovers[160];
    waiting_stop();
    if (engine.replay && replay_leftovers(engine.replay, leftovers, sizeof leftovers)) {
        engine.departures++;
        fprintf(stderr, "shim: %s.\n", leftovers);
        recorder_event("departure", leftovers);
    }
}

static void flip_a_bit(uint8_t *data, size_t length, uint64_t noise)
{
    if (length)
        data[(noise >> 3) % length] ^= (uint8_t)(1u << (noise & 7));
}

/* Puts `altered` to the driver or the replay, and gives its answer to `request`. */
static void ask(struct request *request, struct request *altered, struct handling *handling)
{
    if (!engine.replay) {
        driver_call(altered);
    } else {
        uint32_t delay_ms = replay_answer(engine.replay, altered, request);
        handling->delay_ms += delay_ms;
        if (delay_ms && !waiting_delay(request, delay_ms))
            altered->error = EINTR;
    }
    request->error = altered->error;
    request->result = altered->result;
    request->out_length = altered->out_length;
}

/* The part of a request that a rule may alter. The rest belongs to other threads too. */
static struct request copy_of(const struct request *request)
{
    struct request copy = {0};
    memcpy(&copy, request, offsetof(struct request, error));
    return copy;
}

static void alter_write(struct request *request, struct handling *handling, uint64_t noise,
                        struct bytes *sent)
{
    const struct rule *rule = handling->rule;
    if (rule->action == DO_REPLACE) {
        bytes_add(sent, rule->replacement, rule->amount);
    } else {
        bytes_add(sent, request->in, request->in_length);
        flip_a_bit((uint8_t *)sent->data, sent->length, noise);
    }
    struct request altered = copy_of(request);
    altered.in = (uint8_t *)sent->data;
    altered.in_length = sent->length;
    ask(request, &altered, handling);
    if (rule->action == DO_REPLACE)
        request->result = (int64_t)request->in_length;
}

static void alter_answer(struct request *request, struct handling *handling, uint64_t noise,
                         struct bytes *given)
{
    const struct rule *rule = handling->rule;
    ask(request, request, handling);
    bytes_add(given, request->out, request->error ? 0 : request->out_length);
    if (rule->action == DO_CORRUPT) {
        flip_a_bit(request->out, given->length, noise);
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

static void act(struct request *request, struct handling *handling, uint64_t noise, struct bytes *driver_data)
{
    const struct rule *rule = handling->rule;
    struct request altered = copy_of(request);
    switch (rule->action) {
    case DO_ERRNO:
        request->error = (int)rule->amount;
        break;
    case DO_EOF:
        break;
    case DO_DELAY:
        handling->delay_ms = rule->amount;
        if (waiting_delay(request, rule->amount))
            ask(request, request, handling);
        else
            request->error = EINTR;
        break;
    case DO_SHORT:
        /* The driver is asked for less, so the rest stays with it, as after a real short read. */
        if (altered.out_capacity > rule->amount)
            altered.out_capacity = rule->amount;
        if (altered.in_length > rule->amount)
            altered.in_length = rule->amount;
        ask(request, &altered, handling);
        break;
    default:
        (request->op == OP_WRITE ? alter_write : alter_answer)(request, handling, noise, driver_data);
        handling->driver_data = (uint8_t *)driver_data->data;
        handling->driver_length = driver_data->length;
    }
}

void engine_serve(struct request *request)
{
    struct handling handling = {.arrived_us = clock_us()};
    struct bytes driver_data = {0};
    struct rule acting;
    uint64_t noise = 0;
    if (!waiting_enter(request)) {
        recorder_note("%d requests are waiting, so a %s got EBUSY.", MAX_WAITING, OP_NAMES[request->op]);
        request->error = EBUSY;
        return;
    }
    pthread_mutex_lock(&engine.lock);
    handling.number = ++engine.requests;
    engine.of_op[request->op]++;
    const struct rule *chosen = engine.paused ? NULL : scenario_choose(&engine.scenario, request, &noise);
    if (chosen) {
        /* The rules may be replaced while this one acts. */
        acting = *chosen;
        handling.rule = &acting;
        engine.injected++;
    }
    pthread_mutex_unlock(&engine.lock);

    if (request->op == OP_OPEN)
        request->handle = handle_create(handling.number);
    if (handling.rule)
        act(request, &handling, noise, &driver_data);
    else
        ask(request, request, &handling);
    if (request->departure[0] && engine.departures++ < MAX_SPOKEN_DEPARTURES)
        fprintf(stderr, "shim: request %" PRIu64 " (%s) departs from the trace: %s.\n", handling.number,
                OP_NAMES[request->op], request->departure);
    recorder_request(request, &handling);
    waiting_leave(request);
    bytes_free(&driver_data);
    if (request->op == OP_OPEN && request->error)
        handle_release(request->handle);
}

bool engine_set_rules(const char *text, size_t length, bool append, struct scenario_error *error)
{
    struct scenario next = {0};
    pthread_mutex_lock(&engine.lock);
    if (append) {
        next = engine.scenario;
        next.rules = shim_zeroed(next.count * sizeof *next.rules);
        for (size_t i = 0; i < next.count; i++)
            next.rules[i] = engine.scenario.rules[i];
    }
    bool accepted = scenario_parse(&next, text, length, error);
    for (size_t i = 0; accepted && i < next.count; i++) {
        *error = (struct scenario_error){next.rules[i].line, 1, backend_objection(&next.rules[i])};
        accepted = !error->message;
    }
    scenario_free(accepted ? &engine.scenario : &next);
    if (accepted)
        engine.scenario = next;
    pthread_mutex_unlock(&engine.lock);
    return accepted;
}

void engine_pause(bool paused)
{
    pthread_mutex_lock(&engine.lock);
    engine.paused = paused;
    pthread_mutex_unlock(&engine.lock);
}

void engine_describe(struct bytes *object)
{
    pthread_mutex_lock(&engine.lock);
    jsonl_flag(object, "paused", engine.paused);
    jsonl_number(object, "requests", (int64_t)engine.requests);
    for (int op = 0; op < OP_ANY; op++)
        jsonl_number(object, OP_NAMES[op], (int64_t)engine.of_op[op]);
    jsonl_number(object, "injected", (int64_t)engine.injected);
    jsonl_number(object, "departures", engine.departures);
    jsonl_number(object, "seed", engine.scenario.seed);
    bytes_text(object, ",\"rules\":[");
    for (size_t i = 0; i < engine.scenario.count; i++) {
        const struct rule *rule = &engine.scenario.rules[i];
        bytes_format(object, "%s{\"line\":%u", i ? "," : "", rule->line);
        jsonl_string(object, "text", rule->text);
        jsonl_number(object, "hits", (int64_t)rule->hits);
        bytes_text(object, "}");
    }
    bytes_text(object, "]");
    pthread_mutex_unlock(&engine.lock);
}
