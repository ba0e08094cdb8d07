#include "payloads.h"

#include "system.h"

#define PATIENCE_MS 10000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_cond_t freed;
static size_t held;

static void prepare(void)
{
    condition_init(&freed);
}

uint8_t *payload_allocate(size_t *length, bool may_wait)
{
    if (*length > SMALL_PAYLOAD) {
        struct timespec deadline = deadline_in(PATIENCE_MS);
        pthread_once(&once, prepare);
        pthread_mutex_lock(&lock);
        while (may_wait && held + *length > MAX_HELD)
            may_wait = pthread_cond_timedwait(&freed, &lock, &deadline) != ETIMEDOUT;
        if (held + *length > MAX_HELD)
            *length = SMALL_PAYLOAD;
        else
            held += *length;
        pthread_mutex_unlock(&lock);
    }
    return shim_resize(NULL, *length);
}

void payload_free(uint8_t *payload, size_t length)
{
    bool is_counted = payload && length > SMALL_PAYLOAD;
    free(payload);
    if (!is_counted)
        return;
    pthread_mutex_lock(&lock);
    held -= length;
    pthread_cond_broadcast(&freed);
    pthread_mutex_unlock(&lock);
}
