/* Named semaphores, queues and shared memory. On QNX such a name is a path, and on Linux a single word. */
#include "../library.h"

#include <mqueue.h>
#include <semaphore.h>
#include <stdarg.h>
#include <sys/mman.h>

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

mqd_t neutrino_mq_open(const char *name, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    struct mq_attr *sizes = flags & O_CREAT ? va_arg(rest, struct mq_attr *) : NULL;
    va_end(rest);
    return mq_open(as_one_word(name).text, flags, mode, sizes);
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
