/* Feeds the rule and trace parsers seeded mutations of the files argv[1] and argv[2]. */
#include "base/system.h"
#include "scenarios/rules.h"
#include "traces/replay.h"

#define ROUNDS 30000

static struct bytes mutate(const struct bytes *seed)
{
    static const char TELLING[] = "\"\\{}[],:=#\n\r x09-.\xff";
    struct bytes text = {0};
    bytes_add(&text, seed->data, seed->length);
    for (int edits = rand() % 4; edits >= 0 && text.length; edits--) {
        size_t at = (size_t)rand() % text.length, from = (size_t)rand() % text.length;
        size_t span = (size_t)rand() % (text.length - (at > from ? at : from)) % 40;
        int kind = rand() % 8;
        if (kind < 4)
            text.data[at] = kind ? TELLING[(size_t)rand() % sizeof TELLING] : (char)rand();
        else if (kind < 6)
            memmove(text.data + at, text.data + from, span);
        else if (kind == 6)
            memmove(text.data + at, text.data + at + span, (text.length -= span) - at);
        else
            text.length = at;
    }
    /* With no slack after it, a read past the end is seen. */
    text.data = shim_resize(text.data, text.capacity = text.length);
    return text;
}

static bool try_scenario(struct bytes text)
{
    struct scenario scenario = {0};
    struct scenario_error error;
    uint64_t noise;
    bool valid = scenario_parse(&scenario, text.data, text.length, &error);
    for (int i = 0; i < 10; i++)
        scenario_choose(&scenario, &(struct request){.op = (enum op)(i % OP_ANY)}, &noise);
    scenario_free(&scenario);
    bytes_free(&text);
    return valid;
}

static bool try_trace(struct bytes text)
{
    unsigned line;
    const char *problem;
    char leftovers[160];
    uint8_t out[4];
    struct handle handle = {0};
    struct replay *replay = replay_load(&text, &line, &problem);
    for (int i = 0; replay && i < 3 * OP_ANY; i++) {
        struct request request = {
            .op = (enum op)(i % OP_ANY), .handle = &handle, .out = out, .out_capacity = 4, .cmd = 1};
        if (request.op == OP_OPEN || handle.recorded)
            replay_answer(replay, &request, &request, false, &(uint32_t){0});
        replay_wait(replay, &request);
    }
    if (replay) {
        replay_leftovers(replay, leftovers, sizeof leftovers);
        replay_free(replay);
    }
    return replay != NULL;
}

int main(int argc, char **argv)
{
    struct bytes scenario = {0}, trace = {0};
    int valid_scenarios = 0, valid_traces = 0;
    if (argc != 3 || !bytes_read_file(&scenario, argv[1], MIB) || !bytes_read_file(&trace, argv[2], MIB))
        return 1;
    srand(1);
    for (int round = 0; round < ROUNDS; round++) {
        valid_scenarios += try_scenario(mutate(&scenario));
        valid_traces += try_trace(mutate(&trace));
    }
    printf("%d %d %d\n", ROUNDS, valid_scenarios, valid_traces);
    bytes_free(&scenario);
    bytes_free(&trace);
}
