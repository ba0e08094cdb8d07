#include "base.h"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#define EVENTS_AT_ONCE 32

static int watcher;
static struct epoll_event ready[EVENTS_AT_ONCE];
static int ready_count;
static struct source clock_source;
static struct link alarms = EMPTY_LIST(alarms);
/* When the clock will wake the loop, or 0. */
static uint64_t clock_set_to;

void list_insert_after(struct link *place, struct link *link)
{
    *link = (struct link){place, place->next};
    place->next = link->next->previous = link;
}

void list_append(struct link *head, struct link *link)
{
    list_insert_after(head->previous, link);
}

void list_remove(struct link *link)
{
    if (!link->next)
        return;
    link->previous->next = link->next;
    link->next->previous = link->previous;
    *link = (struct link){0};
}

void *allocate(size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        abort();
    return memory;
}

void source_watch(struct source *source, int fd, void (*on_input)(struct source *))
{
    *source = (struct source){fd, on_input};
    if (epoll_ctl(watcher, EPOLL_CTL_ADD, fd, &(struct epoll_event){EPOLLIN, {.ptr = source}}) < 0)
        abort();
}

void source_close(struct source *source)
{
    for (int i = 0; i < ready_count; i++)
        if (ready[i].data.ptr == source)
            ready[i].data.ptr = NULL;
    epoll_ctl(watcher, EPOLL_CTL_DEL, source->fd, NULL);
    close(source->fd);
    source->fd = -1;
}

static uint64_t read_clock(clockid_t clock)
{
    struct timespec time = {0};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec;
}

uint64_t now(void)
{
    return read_clock(CLOCK_MONOTONIC);
}

uint64_t deadline_of(clockid_t clock, bool is_absolute, uint64_t nanoseconds)
{
    uint64_t passed = is_absolute ? read_clock(clock) : 0,
             left = nanoseconds > passed ? nanoseconds - passed : 0;
    return now() + min(left, UINT64_MAX / 4);
}

void alarm_set(struct alarm *alarm, uint64_t at, void (*ring)(struct alarm *))
{
    alarm_cancel(alarm);
    struct link *place = alarms.previous;
    while (place != &alarms && HOLDER(place, struct alarm, link)->at > at)
        place = place->previous;
    alarm->at = at;
    alarm->ring = ring;
    list_insert_after(place, &alarm->link);
}

void alarm_cancel(struct alarm *alarm)
{
    list_remove(&alarm->link);
}

static void ring_alarms(void)
{
    for (uint64_t time = alarms.next == &alarms ? 0 : now(); alarms.next != &alarms;) {
        struct alarm *first = HOLDER(alarms.next, struct alarm, link);
        if (first->at <= time) {
            alarm_cancel(first);
            first->ring(first);
            continue;
        }
        if (!clock_set_to || first->at < clock_set_to) {
            struct itimerspec wanted = {
                .it_value = {(time_t)(first->at / SECOND), (long)(first->at % SECOND)}};
            timerfd_settime(clock_source.fd, TFD_TIMER_ABSTIME, &wanted, NULL);
            clock_set_to = first->at;
        }
        return;
    }
}

static void on_clock(struct source *source)
{
    uint64_t count;
    if (read(source->fd, &count, sizeof count) > 0)
        clock_set_to = 0;
}

bool loop_init(void)
{
    int clock = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if ((watcher = epoll_create1(EPOLL_CLOEXEC)) < 0 || clock < 0)
        return false;
    source_watch(&clock_source, clock, on_clock);
    return true;
}

void loop_turn(void)
{
    ready_count = epoll_wait(watcher, ready, EVENTS_AT_ONCE, -1);
    for (int i = 0; i < ready_count; i++) {
        struct source *source = ready[i].data.ptr;
        if (source)
            source->on_input(source);
    }
    ready_count = 0;
    ring_alarms();
}

ssize_t read_proc(pid_t id, const char *name, char *text, size_t size)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", (int)id, name);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
    text[length < 0 ? 0 : length] = '\0';
    if (fd >= 0)
        close(fd);
    return length;
}

unsigned long long number_after(const char *text, const char *label, int base)
{
    const char *found = strstr(text, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}
