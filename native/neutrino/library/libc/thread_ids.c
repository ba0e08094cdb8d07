/* Thread ids in an int. That is their type on QNX, and on Linux they are twice as long. */
#include "thread_ids.h"

struct narrowed {
    pthread_t id;
    struct narrowed *next;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
/* Linux uses an ended thread's id again, which bounds this list. */
static struct narrowed *all;

static struct narrowed *find(pthread_t id)
{
    struct narrowed *found = all;
    while (found && (uint32_t)(uintptr_t)found->id != (uint32_t)(uintptr_t)id)
        found = found->next;
    return found;
}

int neutrino_narrow_id(pthread_t id)
{
    pthread_mutex_lock(&lock);
    struct narrowed *entry = find(id);
    if (!entry && (entry = malloc(sizeof *entry))) {
        entry->next = all;
        all = entry;
    }
    if (entry)
        entry->id = id;
    pthread_mutex_unlock(&lock);
    return (int)(uintptr_t)id;
}

pthread_t neutrino_whole_id(pthread_t id)
{
    uintptr_t number = (uintptr_t)id;
    if (!id || (number != (uint32_t)number && number != (uintptr_t)(int32_t)number))
        return id ? id : pthread_self();
    if ((uint32_t)number == (uint32_t)(uintptr_t)pthread_self())
        return pthread_self();
    pthread_mutex_lock(&lock);
    const struct narrowed *entry = find(id);
    id = entry ? entry->id : id;
    pthread_mutex_unlock(&lock);
    return id;
}

int neutrino_pthread_join(pthread_t id, void **result)
{
    return pthread_join(neutrino_whole_id(id), result);
}

int neutrino_pthread_detach(pthread_t id)
{
    return pthread_detach(neutrino_whole_id(id));
}

int neutrino_pthread_cancel(pthread_t id)
{
    return pthread_cancel(neutrino_whole_id(id));
}

int neutrino_pthread_kill(pthread_t id, int signal)
{
    return pthread_kill(neutrino_whole_id(id), signal);
}
