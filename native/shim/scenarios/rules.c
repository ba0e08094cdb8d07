#include "rules.h"

const char *const OP_NAMES[] = {"open", "read", "write", "devctl", "stat", "fsync", "close", "poll", "any"};
const char *const ACTION_NAMES[] = {"errno",   "delay",  "short", "eof",    "corrupt",
                                    "replace", "hangup", "kill",  "freeze", "restart"};
const char *const CONDITION_NAMES[] = {"nth", "after", "every", "count", "cmd", "pid", "chance"};

bool action_applies(enum action action, enum op op)
{
    switch (action) {
    case DO_EOF:
        return op == OP_READ;
    case DO_SHORT:
        return op == OP_READ || op == OP_WRITE;
    case DO_CORRUPT:
    case DO_REPLACE:
        return op == OP_READ || op == OP_WRITE || op == OP_DEVCTL;
    case DO_HANGUP:
        return op != OP_OPEN && op != OP_STAT && op != OP_CLOSE;
    default:
        return true;
    }
}

/* SplitMix64's step. Stored scenarios depend on these exact numbers. */
static uint64_t mix(uint64_t value)
{
    value += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ (value >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ (value >> 27)) * UINT64_C(0x94d049bb133111eb);
    return value ^ (value >> 31);
}

static bool has_command(const struct rule *rule, const struct request *request)
{
    return request->op == OP_DEVCTL &&
           (rule->named ? request->named == rule->named : request->cmd == rule->value[IF_CMD]);
}

/* `any` leaves out fsync, close and poll. Stored scenarios depend on what it counts. */
static bool selects(const struct rule *rule, const struct request *request)
{
    return (rule->op == OP_ANY ? request->op <= OP_STAT : rule->op == request->op) &&
           (!rule->has[IF_CMD] || has_command(rule, request)) &&
           (!rule->has[IF_PID] || (uint32_t)request->pid == rule->value[IF_PID]);
}

static bool is_due(const struct rule *rule, uint64_t draw)
{
    return (!rule->has[IF_NTH] || rule->selected == rule->value[IF_NTH]) &&
           (!rule->has[IF_AFTER] || rule->selected > rule->value[IF_AFTER]) &&
           (!rule->has[IF_EVERY] || rule->selected % rule->value[IF_EVERY] == 0) &&
           (!rule->has[IF_COUNT] || rule->hits < rule->value[IF_COUNT]) &&
           (!rule->has[IF_CHANCE] || draw % CERTAIN < rule->value[IF_CHANCE]);
}

struct rule *scenario_choose(struct scenario *scenario, const struct request *request, uint64_t *noise)
{
    struct rule *chosen = NULL;
    for (size_t i = 0; i < scenario->count; i++) {
        struct rule *rule = &scenario->rules[i];
        if (!selects(rule, request))
            continue;
        rule->selected++;
        /* No state is shared between rules, so the extra stats of one system shift no read's draw. */
        uint64_t draw = mix(mix(mix(scenario->seed) + i) + rule->selected);
        if (!chosen && action_applies(rule->action, request->op) && is_due(rule, draw)) {
            chosen = rule;
            rule->hits++;
            *noise = mix(draw);
        }
    }
    return chosen;
}
