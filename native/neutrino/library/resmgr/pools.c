/* Thread pools, which keep the number of waiting threads between two marks.
 * It is written as a program would be, on the public headers alone, so its threads get their priorities. */
#undef NEUTRINO_LIBRARY
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sys/iofunc.h>

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/dispatch.h>

#define AT_LEAST_ONE(count) ((count) > 1 ? (count) : 1)

struct worker {
    thread_pool_t *pool;
    resmgr_context_t *context;
    bool is_waiting;
    struct worker *next;
};

struct _thread_pool {
    thread_pool_attr_t attributes;
    unsigned flags;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    /* A thread counts as waiting from its creation. */
    int threads, waiting;
    bool is_ending;
    struct worker *workers;
};

static void *work(void *pool);

/* With the lock held. */
static int add_threads(thread_pool_t *pool, int count)
{
    for (int i = 0; i < count && pool->threads < pool->attributes.maximum && !pool->is_ending; i++) {
        pthread_t id;
        int detach_state = PTHREAD_CREATE_JOINABLE,
            error = pthread_create(&id, pool->attributes.attr, work, pool);
        if (error)
            return error;
        if (pool->attributes.attr)
            pthread_attr_getdetachstate(pool->attributes.attr, &detach_state);
        if (detach_state == PTHREAD_CREATE_JOINABLE)
            pthread_detach(id);
        pool->threads++;
        pool->waiting++;
    }
    return EOK;
}

static void begin_handling(struct worker *worker)
{
    thread_pool_t *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    worker->is_waiting = false;
    if (--pool->waiting < pool->attributes.lo_water)
        add_threads(pool, AT_LEAST_ONE(pool->attributes.increment));
    pthread_mutex_unlock(&pool->lock);
}

/* Returns whether the thread is still wanted. */
static bool wait_again(struct worker *worker)
{
    thread_pool_t *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    worker->is_waiting = !pool->is_ending && pool->waiting < AT_LEAST_ONE(pool->attributes.hi_water);
    pool->waiting += worker->is_waiting;
    pthread_mutex_unlock(&pool->lock);
    return worker->is_waiting;
}

static void leave(void *address)
{
    struct worker *worker = address;
    thread_pool_t *pool = worker->pool;
    pthread_mutex_lock(&pool->lock);
    struct worker **link = &pool->workers;
    while (*link != worker)
        link = &(*link)->next;
    *link = worker->next;
    pool->waiting -= worker->is_waiting;
    if (worker->context && pool->attributes.context_free)
        pool->attributes.context_free(worker->context);
    pool->threads--;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
}

static void serve(struct worker *worker)
{
    const thread_pool_attr_t *attributes = &worker->pool->attributes;
    for (bool is_wanted = worker->context; is_wanted;) {
        resmgr_context_t *received = attributes->block_func(worker->context);
        if (!received && errno != EINTR && errno != ETIMEDOUT)
            return;
        begin_handling(worker);
        if (received && attributes->handler_func)
            attributes->handler_func(received);
        is_wanted = wait_again(worker);
    }
}

static void *work(void *address)
{
    thread_pool_t *pool = address;
    if (pool->attributes.tid_name)
        pthread_setname_np(pthread_self(), pool->attributes.tid_name);
    struct worker worker = {pool, pool->attributes.context_alloc(pool->attributes.handle), true, NULL};
    pthread_mutex_lock(&pool->lock);
    worker.next = pool->workers;
    pool->workers = &worker;
    pthread_cond_broadcast(&pool->changed);
    pthread_mutex_unlock(&pool->lock);
    pthread_cleanup_push(leave, &worker);
    serve(&worker);
    pthread_cleanup_pop(1);
    return NULL;
}

thread_pool_t *thread_pool_create(thread_pool_attr_t *attributes, unsigned flags)
{
    if (!attributes->block_func || !attributes->context_alloc || !attributes->maximum)
        return errno = EINVAL, NULL;
    thread_pool_t *pool = malloc(sizeof *pool);
    if (pool)
        *pool = (thread_pool_t){*attributes, flags, PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0, 0,
                                false,       NULL};
    return pool;
}

int thread_pool_start(void *address)
{
    thread_pool_t *pool = address;
    unsigned flags = pool->flags;
    pthread_mutex_lock(&pool->lock);
    pool->threads = pool->waiting = flags & POOL_FLAG_USE_SELF ? 1 : 0;
    int error = add_threads(pool, AT_LEAST_ONE(pool->attributes.lo_water) - pool->waiting);
    pthread_mutex_unlock(&pool->lock);
    if (error)
        return errno = error, -1;
    if (flags & POOL_FLAG_USE_SELF)
        work(pool);
    if (flags & (POOL_FLAG_USE_SELF | POOL_FLAG_EXIT_SELF))
        pthread_exit(NULL);
    return 0;
}

int thread_pool_limits(thread_pool_t *pool, int low, int high, int maximum, int increment, unsigned flags)
{
    (void)flags;
    thread_pool_attr_t *limits = &pool->attributes;
    pthread_mutex_lock(&pool->lock);
    limits->lo_water = low < 0 ? limits->lo_water : (unsigned short)low;
    limits->hi_water = high < 0 ? limits->hi_water : (unsigned short)high;
    limits->maximum = maximum < 0 ? limits->maximum : (unsigned short)maximum;
    limits->increment = increment < 0 ? limits->increment : (unsigned short)increment;
    int error = pool->threads ? add_threads(pool, limits->lo_water - pool->waiting) : EOK;
    pthread_mutex_unlock(&pool->lock);
    return error ? (errno = error, -1) : 0;
}

/* Any waiting thread may be the one that wakes, so they are woken one at a time. */
int thread_pool_destroy(thread_pool_t *pool)
{
    pthread_mutex_lock(&pool->lock);
    pool->is_ending = true;
    while (pool->threads > 0) {
        struct worker *worker = pool->workers;
        while (worker && !(worker->is_waiting && worker->context))
            worker = worker->next;
        if (worker && pool->attributes.unblock_func)
            pool->attributes.unblock_func(worker->context);
        pthread_cond_wait(&pool->changed, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    free(pool);
    return 0;
}
