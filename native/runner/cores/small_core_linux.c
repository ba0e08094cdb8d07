/* Chooses the memory of a core that has to be small. */
#include "core_linux.h"

#include "../crashes/calls_linux.h"

#define MAX_STACK_BYTES (8ULL << 20)

static bool holds_stack(const struct buffer *stack_pointers, uint64_t start, uint64_t end)
{
    const uint64_t *pointers = (const uint64_t *)(void *)stack_pointers->memory;
    for (size_t i = 0; i < buffer_size(stack_pointers) / sizeof *pointers; i++)
        if (pointers[i] - 4096 < end && start < pointers[i] + MAX_STACK_BYTES)
            return true;
    return false;
}

/* Of a large mapping, keeps the stacks in it and `edge` bytes at each end, where its small neighbours lie.
 * The rest gets no segment, so that gdb says it cannot be read and does not show it as zeros. */
static void add_small_parts(struct buffer *parts, const struct mapping *whole, uint64_t edge,
                            const struct buffer *stack_pointers)
{
    struct buffer inside = {0};
    for (size_t at = 0; at < buffer_size(stack_pointers); at += sizeof(uint64_t)) {
        uint64_t pointer;
        memcpy(&pointer, stack_pointers->memory + at, sizeof pointer);
        if (whole->start <= pointer + edge && pointer < whole->end)
            buffer_append(&inside, &pointer, sizeof pointer);
    }
    struct mapping part = *whole;
    for (uint64_t at = whole->stored_start + edge; at + 2 * edge <= whole->stored_end; at += edge) {
        if (holds_stack(&inside, at, at + edge))
            continue;
        part.end = part.stored_end = at;
        if (part.start < part.end)
            buffer_append(parts, &part, sizeof part);
        part.start = part.stored_start = at + edge;
    }
    part.end = whole->end, part.stored_end = whole->stored_end;
    buffer_append(parts, &part, sizeof part);
    buffer_deinit(&inside);
}

struct buffer core_small_parts(const struct buffer *list, const struct pid_list *threads, uint64_t edge)
{
    const struct mapping *mappings = (const struct mapping *)(void *)list->memory;
    struct buffer stack_pointers = {0}, parts = {0};
    struct registers registers;
    for (size_t i = 0; i < threads->count; i++)
        if (call_read_registers(threads->pids[i], &registers))
            buffer_append(&stack_pointers, &registers.sp, sizeof registers.sp);
    for (size_t i = 0; i < buffer_size(list) / sizeof *mappings; i++)
        add_small_parts(&parts, &mappings[i], edge, &stack_pointers);
    buffer_deinit(&stack_pointers);
    return parts;
}
