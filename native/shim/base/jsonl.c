#include "jsonl.h"

static const char ALPHABET[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

static void add_key(struct bytes *line, const char *key)
{
    bytes_text(line, ",\"");
    bytes_text(line, key);
    bytes_text(line, "\":");
}

void jsonl_number(struct bytes *line, const char *key, int64_t value)
{
    /* Every request writes several numbers, and printf would cost more than all the rest. */
    char digits[24], *first = digits + sizeof digits;
    uint64_t rest = value < 0 ? 0 - (uint64_t)value : (uint64_t)value;
    do
        *--first = (char)('0' + rest % 10);
    while (rest /= 10);
    if (value < 0)
        *--first = '-';
    add_key(line, key);
    bytes_add(line, first, (size_t)(digits + sizeof digits - first));
}

void jsonl_quote(struct bytes *line, const char *value)
{
    bytes_text(line, "\"");
    for (; *value; value++) {
        if (*value == '"' || *value == '\\')
            bytes_format(line, "\\%c", *value);
        else if ((uint8_t)*value < ' ' || *value == 0x7f)
            bytes_format(line, "\\u%04x", (unsigned)*value);
        else
            bytes_add(line, value, 1);
    }
    bytes_text(line, "\"");
}

void jsonl_string(struct bytes *line, const char *key, const char *value)
{
    add_key(line, key);
    jsonl_quote(line, value);
}

void jsonl_flag(struct bytes *line, const char *key, bool value)
{
    add_key(line, key);
    bytes_text(line, value ? "true" : "false");
}

void jsonl_payload(struct bytes *line, const char *key, const uint8_t *data, size_t length)
{
    add_key(line, key);
    bytes_text(line, "\"");
    size_t encoded = (length + 2) / 3 * 4;
    char *out = bytes_reserve(line, encoded);
    for (size_t i = 0; i < length; i += 3) {
        size_t left = length - i;
        uint32_t group =
            (uint32_t)data[i] << 16 | (left > 1 ? data[i + 1] << 8 : 0) | (left > 2 ? data[i + 2] : 0);
        *out++ = ALPHABET[group >> 18];
        *out++ = ALPHABET[group >> 12 & 63];
        *out++ = left > 1 ? ALPHABET[group >> 6 & 63] : '=';
        *out++ = left > 2 ? ALPHABET[group & 63] : '=';
    }
    line->length += encoded;
    bytes_text(line, "\"");
}

static char *skip_space(char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '\t' || *at == '\r'))
        at++;
    return at;
}

/* From an opening quote to just after the closing one. */
static char *skip_string(char *at, const char *end)
{
    for (at++; at < end; at++) {
        if (*at == '"')
            return at + 1;
        if (*at == '\\' && ++at == end)
            break;
    }
    return NULL;
}

/* Arrays and objects, which a later version may add, are stepped over. */
static char *read_span(char *at, const char *end, struct jsonl_span *span)
{
    char *start = at = skip_space(at, end);
    if (at < end && *at == '"') {
        if (!(at = skip_string(at, end)))
            return NULL;
        *span = (struct jsonl_span){start + 1, (size_t)(at - start) - 2};
        return skip_space(at, end);
    }
    for (size_t depth = 0; at && at < end && (depth || !memchr(",}] \t\r", *at, 6));) {
        depth += *at == '[' || *at == '{';
        depth -= *at == ']' || *at == '}';
        at = *at == '"' ? skip_string(at, end) : at + 1;
    }
    if (!at || at == start)
        return NULL;
    *span = (struct jsonl_span){start, (size_t)(at - start)};
    return skip_space(at, end);
}

bool jsonl_parse(char *line, size_t length, struct jsonl_object *object)
{
    const char *end = line + length;
    char *at = skip_space(line, end);
    object->count = 0;
    if (at == end || *at != '{')
        return false;
    do {
        size_t i = object->count++;
        if (i == COUNT_OF(object->keys))
            return false;
        at = read_span(at + 1, end, &object->keys[i]);
        if (!at || at == end || *at != ':')
            return false;
        at = read_span(at + 1, end, &object->values[i]);
    } while (at && at < end && *at == ',');
    return at && at < end && *at == '}' && skip_space(at + 1, end) == end;
}

bool jsonl_is(struct jsonl_span span, const char *text)
{
    return span.start && span.length == strlen(text) && memcmp(span.start, text, span.length) == 0;
}

struct jsonl_span jsonl_get(const struct jsonl_object *object, const char *key)
{
    for (size_t i = 0; i < object->count; i++)
        if (jsonl_is(object->keys[i], key))
            return object->values[i];
    return (struct jsonl_span){NULL, 0};
}

bool jsonl_get_number(const struct jsonl_object *object, const char *key, int64_t *value)
{
    struct jsonl_span span = jsonl_get(object, key);
    char digits[24] = "", *after;
    if (!span.start)
        return true;
    if (span.length == 0 || span.length >= sizeof digits)
        return false;
    memcpy(digits, span.start, span.length);
    errno = 0;
    *value = strtoll(digits, &after, 10);
    return errno == 0 && after == digits + span.length;
}

static int sextet_of(char character)
{
    if (character >= 'A' && character <= 'Z')
        return character - 'A';
    if (character >= 'a' && character <= 'z')
        return character - 'a' + 26;
    if (character >= '0' && character <= '9')
        return character - '0' + 52;
    return character == '+' ? 62 : character == '/' ? 63 : -1;
}

bool jsonl_decode(struct jsonl_span *span)
{
    size_t decoded = 0;
    uint32_t group = 0, bits = 0;
    for (size_t i = 0; i < span->length && span->start[i] != '='; i++) {
        /* Some JSON writers put a backslash before a slash. */
        if (span->start[i] == '\\' && i + 1 < span->length && span->start[i + 1] == '/')
            continue;
        int sextet = sextet_of(span->start[i]);
        if (sextet < 0)
            return false;
        group = group << 6 | (uint32_t)sextet;
        if ((bits += 6) >= 8)
            span->start[decoded++] = (char)(group >> (bits -= 8));
    }
    span->length = decoded;
    return true;
}
