/* What dispatch.c shares with the layers above it. */
#ifndef NEUTRINO_DISPATCHING_H
#define NEUTRINO_DISPATCHING_H

#include "../kernel/calls.h"

#include <sys/dispatch.h>

struct _dispatch {
    pthread_mutex_t lock;
    int chid, own_coid;
    size_t message_size, parts;
    bool has_timeout;
    uint64_t timeout;
    struct route *routes;
    /* Set by resmgr_attach. It gets what no route takes, and returns whether it knew what to do. */
    bool (*serve_files)(resmgr_context_t *context);
    void (*forget_files)(dispatch_t *dispatch);
};

/* Makes later contexts at least this large. */
void neutrino_grow_contexts(dispatch_t *dispatch, size_t message_size, size_t parts);
/* Tells the open that is being served that its file has a length, so that Linux may seek in it. */
void neutrino_mark_seekable(resmgr_context_t *context);

#endif
