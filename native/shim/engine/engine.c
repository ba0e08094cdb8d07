#include "engine.h"

#include <fcntl.h>

#include "../base/jsonl.h"
#include "../base/system.h"
#include "actions.h"
#include "backend.h"
#include "driver.h"
#include "guard.h"
#include "sources.h"
#include "waiting.h"

#define MAX_SPOKEN_DEPARTURES 20

static struct {
    pthread_mutex_t lock;
    struct scenario scenario;
    bool paused, has_services;
    uint64_t requests, of_op[OP_ANY], injected, stop_after;
    _Atomic uint64_t successes;
    atomic_uint departures;
} engine = {.lock = PTHREAD_MUTEX_INITIALIZER};

void engine_configure(bool has_services, uint64_t stop_after)
{
    engine.has_services = has_services;
    engine.stop_after = stop_after;
}

void engine_stop(void)
{
    char leftovers[160];
    waiting_stop();
    if (sources_replay() && replay_leftovers(sources_replay(), leftovers, sizeof leftovers)) {
        engine.departures++;
        fprintf(stderr, "shim: %s.\n", leftovers);
        recorder_event("departure", leftovers);
    }
}

bool engine_has_reached_limit(void)
{
    return engine.stop_after && engine.successes >= engine.stop_after;
}

/* Failures and empty reads do not count, so that a program which only spins on them never gets there. */
static bool counts_towards_limit(const struct request *request)
{
    return !request->error && request->op != OP_CLOSE && (request->op != OP_READ || request->result > 0);
}

void engine_count(const struct request *request, struct handling *handling, struct rule *acting,
                  uint64_t *noise)
{
    pthread_mutex_lock(&engine.lock);
    handling->number = ++engine.requests;
    engine.of_op[request->op]++;
    const struct rule *chosen = engine.paused ? NULL : scenario_choose(&engine.scenario, request, noise);
    if (chosen) {
        /* The rules may be replaced while this one acts. */
        *acting = *chosen;
        handling->rule = acting;
        engine.injected++;
    }
    pthread_mutex_unlock(&engine.lock);
    if (chosen)
        guard_begin(request);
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
    /* By its next request the program has dealt with the last one, and here it waits to be ended. */
    if (request->op != OP_CLOSE && engine_has_reached_limit() && !sources_await_stop(request)) {
        waiting_leave(request);
        return;
    }
    engine_count(request, &handling, &acting, &noise);
    if (request->op == OP_OPEN) {
        request->handle = handle_create(handling.number);
        request->handle->appends = request->open_flags & O_APPEND;
    }
    actions_answer(request, &handling, noise, &driver_data);
    engine.successes += counts_towards_limit(request);
    if (request->departure[0] && engine.departures++ < MAX_SPOKEN_DEPARTURES)
        fprintf(stderr, "shim: request %" PRIu64 " (%s) departs from the trace: %s.\n", handling.number,
                OP_NAMES[request->op], request->departure);
    recorder_request(request, &handling);
    waiting_leave(request);
    if (request->interrupted && request->error == EINTR)
        backend_note_interruption(request);
    bytes_free(&driver_data);
    if (request->op == OP_OPEN && request->error) {
        handle_release(request->handle);
        request->handle = NULL;
    }
}

static const char *objection_to(const struct rule *rule)
{
    if (rule->action >= DO_KILL && !engine.has_services)
        return "only a run of the workbench has services to act on";
    return backend_objection(rule);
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
        *error = (struct scenario_error){next.rules[i].line, 1, objection_to(&next.rules[i])};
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
