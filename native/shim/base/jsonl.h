/* As much JSON as traces need: objects of one level, with payloads in base64. */
#ifndef SHIM_JSONL_H
#define SHIM_JSONL_H

#include "bytes.h"

/* Each adds `,"key":value` to an object that already has a member. */
void jsonl_number(struct bytes *, const char *key, int64_t value);
void jsonl_string(struct bytes *, const char *key, const char *value);
void jsonl_payload(struct bytes *, const char *key, const uint8_t *data, size_t length);
void jsonl_flag(struct bytes *, const char *key, bool value);
/* Adds a string alone. */
void jsonl_quote(struct bytes *, const char *value);

/* A value as it stands in the line: a string without its quotes, and not unescaped. */
struct jsonl_span {
    char *start;
    size_t length;
};

struct jsonl_object {
    size_t count;
    struct jsonl_span keys[48], values[48];
};

bool jsonl_parse(char *line, size_t length, struct jsonl_object *);
/* `start` is NULL for a key that is absent. */
struct jsonl_span jsonl_get(const struct jsonl_object *, const char *key);
bool jsonl_is(struct jsonl_span, const char *text);
/* False for what is no whole number. Leaves `value` alone when the key is absent. */
bool jsonl_get_number(const struct jsonl_object *, const char *key, int64_t *value);
/* Decodes base64 in place. */
bool jsonl_decode(struct jsonl_span *);

#endif
