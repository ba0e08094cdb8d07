/* Scenarios: their grammar, and which rule acts on a request. */
#ifndef SHIM_RULES_H
#define SHIM_RULES_H

#include "../engine/request.h"
#include "names.h"

#define MAX_SCENARIO (64 * 1024)
#define MAX_RULES 256
#define MAX_LINE 2048
#define CERTAIN 1000000u /* a chance is in millionths */

enum action {
    DO_ERRNO,
    DO_DELAY,
    DO_SHORT,
    DO_EOF,
    DO_CORRUPT,
    DO_REPLACE,
    DO_HANGUP,
    /* The workbench does these to a service, while the request is held. */
    DO_KILL,
    DO_FREEZE,
    DO_RESTART,
};
enum condition { IF_NTH, IF_AFTER, IF_EVERY, IF_COUNT, IF_CMD, IF_PID, IF_CHANCE, CONDITIONS };
extern const char *const ACTION_NAMES[DO_RESTART + 1];
extern const char *const CONDITION_NAMES[CONDITIONS];

struct rule {
    unsigned line;
    enum op op;
    bool has[CONDITIONS];
    uint32_t value[CONDITIONS];
    const struct command_name *named; /* in place of the value of cmd */
    enum action action;
    uint32_t amount; /* the errno, the milliseconds, the count of bytes, or the byte to corrupt, from 1 */
    char text[MAX_LINE + 1];
    size_t action_at; /* where the action starts in `text` */
    uint8_t replacement[MAX_LINE];
    uint64_t selected, hits;
};

struct scenario {
    uint32_t seed;
    unsigned lines;
    size_t count;
    struct rule *rules;
};

struct scenario_error {
    unsigned line, column;
    const char *message;
};

/* Adds the lines of `text` to `scenario`, which an error leaves as it was. */
bool scenario_parse(struct scenario *, const char *text, size_t length, struct scenario_error *);
void scenario_free(struct scenario *);
/* Decodes "a quoted string" into `out`, which has room for `length`. Returns the end, or NULL. */
const char *scenario_unquote(const char *text, size_t length, uint8_t *out, size_t *out_length);

bool action_applies(enum action, enum op);
/* Counts the request, and returns the rule that acts or NULL. `noise` is seeded, for `corrupt`. */
struct rule *scenario_choose(struct scenario *, const struct request *, uint64_t *noise);

#endif
