/* Stand-in for QNX's <sys/dispatch.h>. */
#ifndef STANDIN_SYS_DISPATCH_H
#define STANDIN_SYS_DISPATCH_H

#ifndef STANDIN_SYS_IOFUNC_H
#error <sys/iofunc.h> must come before <sys/dispatch.h>
#endif

typedef struct _dispatch dispatch_t;
typedef union _dispatch_context dispatch_context_t;
typedef struct _resmgr_context message_context_t;
typedef struct _thread_pool thread_pool_t;

enum _file_type { _FTYPE_ANY };
#define _RESMGR_FLAG_BEFORE 0x1
#define _RESMGR_DETACH_PATHNAME 0x1

typedef struct _resmgr_attr {
    unsigned flags, nparts_max;
    size_t msg_max_size;
} resmgr_attr_t;

#ifndef THREAD_POOL_PARAM_T
#define THREAD_POOL_PARAM_T resmgr_context_t
#endif
typedef struct _thread_pool_attr {
    dispatch_t *handle;
    THREAD_POOL_PARAM_T *(*block_func)(THREAD_POOL_PARAM_T *);
    void (*unblock_func)(THREAD_POOL_PARAM_T *);
    int (*handler_func)(THREAD_POOL_PARAM_T *);
    THREAD_POOL_PARAM_T *(*context_alloc)(dispatch_t *);
    void (*context_free)(THREAD_POOL_PARAM_T *);
    pthread_attr_t *attr;
    unsigned short lo_water, increment, hi_water, maximum;
    const char *tid_name;
} thread_pool_attr_t;
#define POOL_FLAG_EXIT_SELF 0x1
#define POOL_FLAG_USE_SELF 0x2

dispatch_t *dispatch_create(void);
dispatch_context_t *dispatch_context_alloc(dispatch_t *);
dispatch_context_t *dispatch_block(dispatch_context_t *);
int dispatch_handler(dispatch_context_t *);
void dispatch_unblock(dispatch_context_t *);
void dispatch_context_free(dispatch_context_t *);
int resmgr_attach(dispatch_t *, resmgr_attr_t *, const char *path, enum _file_type, unsigned flags,
                  const resmgr_connect_funcs_t *, const resmgr_io_funcs_t *, RESMGR_HANDLE_T *);
int message_attach(dispatch_t *, void *attributes, int low, int high,
                   int (*)(message_context_t *, int code, unsigned flags, void *handle), void *handle);
int resmgr_detach(dispatch_t *, int id, unsigned flags);
thread_pool_t *thread_pool_create(thread_pool_attr_t *, unsigned flags);
int thread_pool_start(void *pool);

#endif
