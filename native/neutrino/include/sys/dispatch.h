/* Dispatching of messages and pulses, names, and thread pools. */
#ifndef NEUTRINO_SYS_DISPATCH_H
#define NEUTRINO_SYS_DISPATCH_H

#include <sys/resmgr.h>
#include <unistd.h>

typedef struct _resmgr_context message_context_t;

typedef union _dispatch_context {
    resmgr_context_t resmgr_context;
    message_context_t message_context;
} dispatch_context_t;

typedef struct _resmgr_attr {
    unsigned flags, nparts_max;
    size_t msg_max_size;
    int (*other_func)(resmgr_context_t *, void *);
    unsigned reserved[4];
} resmgr_attr_t;

typedef struct _message_attr {
    unsigned flags, nparts_max;
    size_t msg_max_size;
} message_attr_t;

typedef struct _name_attach {
    dispatch_t *dpp;
    int chid, mntid, zero[2];
} name_attach_t;

#define DISPATCH_FLAG_NOLOCK 0x1
#define RESMGR_FLAG_ATTACH_OTHERFUNC 0x1
#define RESMGR_FLAG_ATTACH_LOCAL 0x4
#define MSG_FLAG_DEFAULT_FUNC 0x0100
#define MSG_FLAG_SIDE_CHANNEL 0x0200
#define MSG_FLAG_ALLOC_PULSE 0x0400
#define NAME_FLAG_ATTACH_GLOBAL 0x2
#define NAME_FLAG_DETACH_SAVEDPP 0x1

#ifndef THREAD_POOL_PARAM_T
#define THREAD_POOL_PARAM_T resmgr_context_t
#endif
#ifndef THREAD_POOL_HANDLE_T
#define THREAD_POOL_HANDLE_T dispatch_t
#endif

typedef struct _thread_pool thread_pool_t;

typedef struct _thread_pool_attr {
    THREAD_POOL_HANDLE_T *handle;
    THREAD_POOL_PARAM_T *(*block_func)(THREAD_POOL_PARAM_T *);
    void (*unblock_func)(THREAD_POOL_PARAM_T *);
    int (*handler_func)(THREAD_POOL_PARAM_T *);
    THREAD_POOL_PARAM_T *(*context_alloc)(THREAD_POOL_HANDLE_T *);
    void (*context_free)(THREAD_POOL_PARAM_T *);
    pthread_attr_t *attr;
    unsigned short lo_water, increment, hi_water, maximum;
    const char *tid_name;
    void (*error_func)(unsigned, int);
    unsigned reserved[5];
} thread_pool_attr_t;

#define POOL_FLAG_EXIT_SELF 0x1
#define POOL_FLAG_USE_SELF 0x2

__BEGIN_NEUTRINO
dispatch_t *dispatch_create(void);
dispatch_t *dispatch_create_channel(int chid, unsigned flags);
int dispatch_destroy(dispatch_t *dispatch);
dispatch_context_t *dispatch_context_alloc(dispatch_t *dispatch);
void dispatch_context_free(dispatch_context_t *context);
dispatch_context_t *dispatch_block(dispatch_context_t *context);
void dispatch_unblock(dispatch_context_t *context);
int dispatch_handler(dispatch_context_t *context);
int dispatch_timeout(dispatch_t *dispatch, const struct timespec *limit);

int message_attach(dispatch_t *dispatch, message_attr_t *sizes, int low, int high,
                   int (*handler)(message_context_t *, int type, unsigned flags, void *handle), void *handle);
int message_detach(dispatch_t *dispatch, int low, int high, int flags);
int message_connect(dispatch_t *dispatch, int flags);
int pulse_attach(dispatch_t *dispatch, int flags, int code,
                 int (*handler)(message_context_t *, int code, unsigned flags, void *handle), void *handle);
int pulse_detach(dispatch_t *dispatch, int code, int flags);

int resmgr_attach(dispatch_t *dispatch, resmgr_attr_t *sizes, const char *path, enum _file_type type,
                  unsigned flags, const resmgr_connect_funcs_t *connects, const resmgr_io_funcs_t *calls,
                  RESMGR_HANDLE_T *handle);
int resmgr_detach(dispatch_t *dispatch, int id, unsigned flags);
int resmgr_pathname(int id, unsigned flags, char *path, size_t size);
resmgr_context_t *resmgr_context_alloc(dispatch_t *dispatch);
void resmgr_context_free(resmgr_context_t *context);
resmgr_context_t *resmgr_block(resmgr_context_t *context);
void resmgr_unblock(resmgr_context_t *context);
int resmgr_handler(resmgr_context_t *context);

name_attach_t *name_attach(dispatch_t *dispatch, const char *name, unsigned flags);
int name_detach(name_attach_t *attached, unsigned flags);
int name_open(const char *name, int flags);
int name_close(int coid);

thread_pool_t *thread_pool_create(thread_pool_attr_t *attributes, unsigned flags);
int thread_pool_start(void *pool);
int thread_pool_destroy(thread_pool_t *pool);
int thread_pool_limits(thread_pool_t *pool, int low, int high, int maximum, int increment, unsigned flags);

NEUTRINO_REFUSED(int, select_attach, "a resource manager behind every descriptor");
__END_NEUTRINO

#endif
