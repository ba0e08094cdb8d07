/* Reads scenarios. qnx_workbench/faults/scenario.py reads the same grammar, and tests hold the two equal. */
#include "rules.h"

#include "../base/errors.h"
#include "../base/system.h"

#define MAX_DELAY_MS 3600000u

struct parser {
    const char *line, *end;
    const char *word, *after; /* the current word, which is empty at the end of the line */
    const char *previous_end;
    const char *message;
};

static bool refuse(struct parser *parser, const char *message)
{
    parser->message = message;
    return false;
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static void advance(struct parser *parser)
{
    const char *at = parser->previous_end = parser->after;
    while (at < parser->end && is_blank(*at))
        at++;
    parser->word = at;
    while (at < parser->end && !is_blank(*at) && *at != '#')
        at++;
    parser->after = at;
}

static bool equals(const char *from, const char *to, const char *text)
{
    return strlen(text) == (size_t)(to - from) && memcmp(from, text, strlen(text)) == 0;
}

static bool word_is(const struct parser *parser, const char *text)
{
    return equals(parser->word, parser->after, text);
}

static int index_of(const char *from, const char *to, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (equals(from, to, names[i]))
            return (int)i;
    return -1;
}

static unsigned digit_of(char character)
{
    if (character >= '0' && character <= '9')
        return (unsigned)(character - '0');
    unsigned lower = (unsigned char)character | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 99;
}

static bool read_digits(const char *from, const char *to, unsigned base, uint32_t most, uint32_t *value)
{
    uint64_t total = 0;
    for (const char *at = from; at < to; at++) {
        total = total * base + digit_of(*at);
        if (digit_of(*at) >= base || total > most)
            return false;
    }
    *value = (uint32_t)total;
    return from < to;
}

static bool read_chance(const char *from, const char *to, uint32_t *millionths)
{
    const char *point = memchr(from, '.', (size_t)(to - from));
    uint32_t whole, fraction = 0;
    if (!read_digits(from, point ? point : to, 10, 1, &whole))
        return false;
    if (point) {
        ptrdiff_t places = to - point - 1;
        if (places > 6 || !read_digits(point + 1, to, 10, CERTAIN, &fraction))
            return false;
        for (; places < 6; places++)
            fraction *= 10;
    }
    *millionths = whole * CERTAIN + fraction;
    return *millionths <= CERTAIN;
}

static bool read_value(enum condition condition, const char *from, const char *to, uint32_t *value)
{
    if (condition == IF_CHANCE)
        return read_chance(from, to, value);
    if (condition == IF_CMD && to - from > 2 && from[0] == '0' && (from[1] == 'x' || from[1] == 'X'))
        return read_digits(from + 2, to, 16, UINT32_MAX, value);
    bool may_be_zero = condition == IF_AFTER || condition == IF_CMD;
    return read_digits(from, to, 10, UINT32_MAX, value) && (*value > 0 || may_be_zero);
}

static bool read_condition(struct parser *parser, struct rule *rule)
{
    const char *sign = memchr(parser->word, '=', (size_t)(parser->after - parser->word));
    int condition = sign ? index_of(parser->word, sign, CONDITION_NAMES, CONDITIONS) : -1;
    if (condition < 0)
        return refuse(parser, "expected do, or nth=, after=, every=, count=, chance=, cmd= or pid=");
    if (rule->has[condition])
        return refuse(parser, "this condition is given twice");
    if (condition == IF_CMD && rule->op != OP_DEVCTL && rule->op != OP_ANY)
        return refuse(parser, "only a devctl has a cmd");
    rule->has[condition] = true;
    if (condition == IF_CMD && (rule->named = command_named(sign + 1, (size_t)(parser->after - sign - 1))))
        return true;
    return read_value((enum condition)condition, sign + 1, parser->after, &rule->value[condition]) ||
           refuse(parser, "counts start at 1, a chance is from 0 to 1, and a cmd has 32 bits or a name");
}

const char *scenario_unquote(const char *text, size_t length, uint8_t *out, size_t *out_length)
{
    static const char ESCAPES[] = "nrt0\\\"", MEANINGS[] = "\n\r\t\0\\\"";
    const char *end = text + length;
    if (length == 0 || *text != '"')
        return NULL;
    *out_length = 0;
    for (const char *at = text + 1; at < end;) {
        uint32_t byte = (uint8_t)*at++;
        if (byte == '"')
            return at;
        if (byte == '\\') {
            const char *escape = at < end ? memchr(ESCAPES, *at, sizeof ESCAPES - 1) : NULL;
            if (escape)
                byte = (uint8_t)MEANINGS[escape - ESCAPES];
            else if (end - at < 3 || *at != 'x' || !read_digits(at + 1, at + 3, 16, 255, &byte))
                return NULL;
            at += escape ? 1 : 3;
        }
        out[(*out_length)++] = (uint8_t)byte;
    }
    return NULL;
}

/* Reads a number from 1, if the line goes on. */
static bool read_optional(struct parser *parser, uint32_t most, uint32_t *value, const char *message)
{
    struct parser ahead = *parser;
    advance(&ahead);
    if (ahead.word == ahead.after)
        return true;
    *parser = ahead;
    return (read_digits(parser->word, parser->after, 10, most, value) && *value) || refuse(parser, message);
}

static bool read_argument(struct parser *parser, struct rule *rule)
{
    size_t length;
    if (rule->action == DO_EOF || rule->action == DO_HANGUP)
        return true;
    if (rule->action == DO_CORRUPT)
        return read_optional(parser, UINT32_MAX, &rule->amount, "expected a byte's place, from 1");
    advance(parser);
    switch (rule->action) {
    case DO_KILL:
    case DO_FREEZE:
    case DO_RESTART:
        if (parser->word == parser->after)
            return refuse(parser, "expected a service's name");
        return rule->action != DO_FREEZE ||
               read_optional(parser, MAX_DELAY_MS, &rule->amount, "expected milliseconds, at most 3600000");
    case DO_ERRNO:
        rule->amount = (uint32_t)error_named(parser->word, (size_t)(parser->after - parser->word));
        if (rule->amount == ENOSYS && (rule->op == OP_OPEN || rule->op == OP_ANY))
            return refuse(parser, "neither system passes ENOSYS from an open to the client; use ENXIO");
        return rule->amount || refuse(parser, "expected an error's name, such as EIO");
    case DO_DELAY:
        return read_digits(parser->word, parser->after, 10, MAX_DELAY_MS, &rule->amount) ||
               refuse(parser, "expected milliseconds, at most 3600000");
    case DO_SHORT:
        return (read_digits(parser->word, parser->after, 10, UINT32_MAX, &rule->amount) && rule->amount) ||
               refuse(parser, "expected a count of bytes, at least 1");
    default:
        parser->after =
            scenario_unquote(parser->word, (size_t)(parser->end - parser->word), rule->replacement, &length);
        if (!parser->after)
            return refuse(parser,
                          "expected a quoted string; its escapes are \\n \\r \\t \\0 \\\\ \\\" \\xHH");
        rule->amount = (uint32_t)length;
        return true;
    }
}

static bool read_end(struct parser *parser)
{
    advance(parser);
    return parser->word == parser->after || refuse(parser, "expected the end of the line");
}

static bool read_rule(struct parser *parser, struct rule *rule)
{
    const char *start = parser->word;
    advance(parser);
    int op =
        word_is(parser, "ioctl") ? OP_DEVCTL : index_of(parser->word, parser->after, OP_NAMES, OP_ANY + 1);
    if (op < 0)
        return refuse(parser, "expected open, read, write, devctl, stat, fsync, close, poll or any");
    rule->op = (enum op)op;
    for (advance(parser); !word_is(parser, "do"); advance(parser))
        if (!read_condition(parser, rule))
            return false;
    advance(parser);
    int action = index_of(parser->word, parser->after, ACTION_NAMES, COUNT_OF(ACTION_NAMES));
    if (action < 0)
        return refuse(parser,
                      "expected errno, delay, short, eof, corrupt, replace, hangup, kill, freeze or restart");
    rule->action = (enum action)action;
    rule->action_at = (size_t)(parser->word - start);
    enum op selected = rule->has[IF_CMD] ? OP_DEVCTL : rule->op;
    if (selected != OP_ANY && !action_applies(rule->action, selected))
        return refuse(parser, "this action cannot act on this operation");
    if (!read_argument(parser, rule) || !read_end(parser))
        return false;
    memcpy(rule->text, start, (size_t)(parser->previous_end - start));
    return true;
}

static bool read_line(struct parser *parser, struct scenario *scenario, bool *seeded)
{
    if (parser->end - parser->line > MAX_LINE)
        return refuse(parser, "a line holds at most 2048 bytes");
    for (; parser->word < parser->end; parser->word++)
        if ((uint8_t)*parser->word < ' ' && *parser->word != '\t')
            return refuse(parser, "a control character; save the file as UTF-8 text");
    advance(parser);
    if (parser->word == parser->after)
        return true;
    if (word_is(parser, "seed")) {
        if (*seeded)
            return refuse(parser, "the seed is given twice");
        *seeded = true;
        advance(parser);
        if (!read_digits(parser->word, parser->after, 10, UINT32_MAX, &scenario->seed))
            return refuse(parser, "expected a whole number, at most 4294967295");
        return read_end(parser);
    }
    if (!word_is(parser, "on"))
        return refuse(parser, "a line starts with on, seed or #");
    if (scenario->count == MAX_RULES)
        return refuse(parser, "a scenario holds at most 256 rules");
    scenario->rules = shim_resize(scenario->rules, (scenario->count + 1) * sizeof *scenario->rules);
    struct rule *rule = memset(&scenario->rules[scenario->count++], 0, sizeof *rule);
    rule->line = scenario->lines;
    return read_rule(parser, rule);
}

static unsigned column_of(const struct parser *parser)
{
    unsigned column = 1;
    for (const char *at = parser->line; at < parser->word; at++)
        column += ((uint8_t)*at & 0xc0) != 0x80;
    return column;
}

bool scenario_parse(struct scenario *scenario, const char *text, size_t length, struct scenario_error *error)
{
    struct scenario before = *scenario;
    const char *end = text + length;
    bool seeded = false;
    if (length > MAX_SCENARIO) {
        *error = (struct scenario_error){before.lines + 1, 1, "a scenario holds at most 65536 bytes"};
        return false;
    }
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0)
        text += 3;
    while (text < end) {
        const char *newline = memchr(text, '\n', (size_t)(end - text));
        struct parser parser = {.line = text, .word = text, .after = text, .end = newline ? newline : end};
        if (parser.end > text && parser.end[-1] == '\r')
            parser.end--;
        scenario->lines++;
        if (!read_line(&parser, scenario, &seeded)) {
            *error = (struct scenario_error){scenario->lines, column_of(&parser), parser.message};
            before.rules = scenario->rules;
            *scenario = before;
            return false;
        }
        text = newline ? newline + 1 : end;
    }
    return true;
}

void scenario_free(struct scenario *scenario)
{
    free(scenario->rules);
    *scenario = (struct scenario){0};
}
