/* Named semaphores, queues and shared memory. On QNX such a name is a path, and on Linux a single word. */
#include "../kernel/calls.h"

#include <mqueue.h>
#include <semaphore.h>
#include <stdarg.h>
#include <sys/mman.h>

#define LINUX_QUEUE_LENGTH 10

struct name {
    char text[PATH_MAX];
};

static struct name as_one_word(const char *name)
{
    struct name word;
    snprintf(word.text, sizeof word.text, "/%s", name + strspn(name, "/"));
    for (char *slash = word.text; (slash = strchr(slash + 1, '/'));)
        *slash = '!';
    return word;
}

int neutrino_shm_open(const char *name, int flags, mode_t mode)
{
    return name == SHM_ANON ? memfd_create("anonymous", MFD_CLOEXEC)
                            : shm_open(as_one_word(name).text, flags, mode);
}

sem_t *neutrino_sem_open(const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    unsigned value = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    return sem_open(as_one_word(name).text, flags, mode, value);
}

/* Linux bounds a queue's length, and the bytes of all of a user's queues. */
mqd_t neutrino_mq_open(const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    const struct mq_attr *given = flags & O_CREAT ? va_arg(rest, struct mq_attr *) : NULL;
    va_end(rest);
    struct mq_attr sizes = {.mq_maxmsg = QUEUE_LENGTH, .mq_msgsize = QUEUE_MESSAGE_BYTES};
    sizes = given ? *given : sizes;
    long wanted = sizes.mq_maxmsg;
    int saved = errno;
    mqd_t queue = mq_open(as_one_word(name).text, flags, mode, &sizes);
    bool is_too_long = queue == -1 && flags & O_CREAT && (errno == EINVAL || errno == EMFILE);
    sizes.mq_maxmsg = min(wanted, LINUX_QUEUE_LENGTH);
    if (is_too_long && (queue = mq_open(as_one_word(name).text, flags, mode, &sizes)) != -1) {
        char text[160];
        snprintf(text, sizeof text,
                 "On this Linux the queue holds %d messages, and not %ld, so it is full sooner than on QNX.",
                 LINUX_QUEUE_LENGTH, wanted);
        neutrino_explain(text);
        errno = saved;
    }
    return queue;
}

static void send_pulse(union sigval kept)
{
    struct sigevent *event = kept.sival_ptr;
    MsgSendPulsePtr(event->sigev_coid, event->sigev_priority, event->sigev_code,
                    event->sigev_value.sival_ptr);
    free(event);
}

/* Linux starts a thread for the notice, which sends the pulse. */
int neutrino_mq_notify(mqd_t queue, const struct sigevent *event)
{
    if (!event)
        return mq_notify(queue, NULL);
    struct sigevent plain = *event, *kept = NULL;
    plain.sigev_notify = SIGEV_GET_TYPE(event) == SIGEV_SIGNAL_CODE ? SIGEV_SIGNAL : SIGEV_GET_TYPE(event);
    if (plain.sigev_notify == SIGEV_PULSE) {
        if (!(kept = malloc(sizeof *kept)))
            return -1;
        *kept = *event;
        SIGEV_THREAD_INIT(&plain, send_pulse, kept, NULL);
    }
    int result = mq_notify(queue, &plain);
    if (result < 0)
        free(kept);
    return result;
}

int neutrino_shm_unlink(const char *name)
{
    return shm_unlink(as_one_word(name).text);
}

int neutrino_sem_unlink(const char *name)
{
    return sem_unlink(as_one_word(name).text);
}

int neutrino_mq_unlink(const char *name)
{
    return mq_unlink(as_one_word(name).text);
}
