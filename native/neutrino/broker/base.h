/* Lists, descriptors to watch, and alarms. The broker has one thread, and never blocks on a program. */
#ifndef BROKER_BASE_H
#define BROKER_BASE_H

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "../shared/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MILLISECOND UINT64_C(1000000)
#define SECOND (1000 * MILLISECOND)
#define HOLDER(pointer, type, member) ((type *)((char *)(pointer) - offsetof(type, member)))

/* A list is a ring of these, one of which is its head. A link in no list is all zeros. */
struct link {
    struct link *previous, *next;
};

#define EMPTY_LIST(head) {&(head), &(head)}
/* The loop's body may remove `item`, and no other. */
#define EACH_BY(type, item, head, member)                                                                    \
    for (struct link *at_ = (head)->next, *next_ = at_->next; at_ != (head); at_ = next_, next_ = at_->next) \
        for (type *item = HOLDER(at_, type, member); item; item = NULL)
#define EACH(type, item, head) EACH_BY(type, item, head, link)

void list_insert_after(struct link *place, struct link *link);
void list_append(struct link *head, struct link *link);
void list_remove(struct link *link);
/* Zeroed memory. Every count of objects has a bound, so running out ends the broker. */
void *allocate(size_t size);

struct source {
    int fd;
    void (*on_input)(struct source *source);
};

void source_watch(struct source *source, int fd, void (*on_input)(struct source *));
void source_close(struct source *source);

struct alarm {
    struct link link;
    uint64_t at;
    void (*ring)(struct alarm *alarm);
};

uint64_t now(void);
/* The time on `now`'s clock of a time on `clock`, which is absolute or from now on. */
uint64_t deadline_of(clockid_t clock, bool is_absolute, uint64_t nanoseconds);
void alarm_set(struct alarm *alarm, uint64_t at, void (*ring)(struct alarm *));
void alarm_cancel(struct alarm *alarm);

bool loop_init(void);
/* Waits, and then serves what is due. */
void loop_turn(void);

/* A file of /proc/ID, terminated. Returns its length, or -1. */
ssize_t read_proc(pid_t id, const char *name, char *text, size_t size);
/* The number after `label` in such a text, or 0. */
unsigned long long number_after(const char *text, const char *label, int base);

#endif
