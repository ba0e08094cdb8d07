/* Clocks and delays. */
#include "../libc/thread_ids.h"

#include <sys/syspage.h>

static struct syspage_entry system_page = {.qtime = {.cycles_per_sec = NANOSECONDS}};
struct syspage_entry *_syspage_ptr = &system_page;

__attribute__((constructor(101))) static void count_processors(void)
{
    system_page.num_cpu = (uint16_t)sysconf(_SC_NPROCESSORS_ONLN);
}

uint64_t timespec2nsec(const struct timespec *time)
{
    return (uint64_t)time->tv_sec * NANOSECONDS + (uint64_t)time->tv_nsec;
}

void nsec2timespec(struct timespec *time, uint64_t nanoseconds)
{
    *time = (struct timespec){(time_t)(nanoseconds / NANOSECONDS), (long)(nanoseconds % NANOSECONDS)};
}

static long read_clock(clockid_t clock, uint64_t *now)
{
    struct timespec time;
    if (clock_gettime(clock, &time) < 0)
        return -EINVAL;
    if (now)
        *now = timespec2nsec(&time);
    return 0;
}

/* A program may not set the clock of the machine that tests it. */
CALL(ClockTime, (clockid_t clock, const uint64_t *wanted, uint64_t *old),
     wanted ? -EPERM : read_clock(clock, old))

uint64_t clock_gettime_mon_ns(void)
{
    uint64_t now = 0;
    read_clock(CLOCK_MONOTONIC, &now);
    return now;
}

uint64_t clock_gettime_rt_ns(void)
{
    uint64_t now = 0;
    read_clock(CLOCK_REALTIME, &now);
    return now;
}

uint64_t ClockCycles(void)
{
    return clock_gettime_mon_ns();
}

/* Linux makes a CPU clock's id from the pid or the tid. */
static clockid_t clock_of(pid_t pid, int tid)
{
    return (clockid_t)(~(unsigned)(tid ? tid : pid) << 3 | (tid ? 6 : 2));
}

int ClockId(pid_t pid, int tid)
{
    clockid_t clock;
    pthread_t given = (pthread_t)(intptr_t)tid, id = neutrino_whole_id(given);
    if (tid && (!pid || pid == getpid()) && id != given && pthread_getcpuclockid(id, &clock) == 0)
        return clock;
    return read_clock(clock_of(pid, tid), NULL) ? (int)with_errno(-ESRCH) : clock_of(pid, tid);
}

unsigned delay(unsigned milliseconds)
{
    struct timespec time;
    nsec2timespec(&time, milliseconds * UINT64_C(1000000));
    return nanosleep(&time, &time) < 0 ? (unsigned)(timespec2nsec(&time) / 1000000) : 0;
}

int nanospin_ns(unsigned long nanoseconds)
{
    for (uint64_t began = ClockCycles(); ClockCycles() - began < nanoseconds;)
        continue;
    return EOK;
}

int nanospin(const struct timespec *time)
{
    return nanospin_ns(timespec2nsec(time));
}

/* Spinning reads the clock here, so there is nothing to measure. */
int nanospin_calibrate(int disables_interrupts)
{
    (void)disables_interrupts;
    return EOK;
}
