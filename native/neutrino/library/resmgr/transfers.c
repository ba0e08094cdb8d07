/* Reading a request and writing its reply, from a handler. */
#include "dispatching.h"

ssize_t resmgr_msgreadv(resmgr_context_t *context, const iov_t *data, size_t parts, size_t offset)
{
    return MsgReadv(context->rcvid, data, parts, context->offset + offset);
}

ssize_t resmgr_msgread(resmgr_context_t *context, void *data, size_t size, size_t offset)
{
    return resmgr_msgreadv(context, ONE_PART(data, size), offset);
}

ssize_t resmgr_msggetv(resmgr_context_t *context, const iov_t *data, size_t parts, size_t offset)
{
    return resmgr_msgreadv(context, data, parts, offset);
}

ssize_t resmgr_msgget(resmgr_context_t *context, void *data, size_t size, size_t offset)
{
    if (offset > context->size || size > context->size - offset)
        return resmgr_msgread(context, data, size, offset);
    if (size)
        memmove(data, (char *)context->msg + offset, size);
    return (ssize_t)size;
}

ssize_t resmgr_msgwritev(resmgr_context_t *context, const iov_t *data, size_t parts, size_t offset)
{
    return MsgWritev(context->rcvid, data, parts, context->offset + offset);
}

ssize_t resmgr_msgwrite(resmgr_context_t *context, const void *data, size_t size, size_t offset)
{
    return resmgr_msgwritev(context, ONE_PART(data, size), offset);
}

int resmgr_msgreplyv(resmgr_context_t *context, const iov_t *data, size_t parts)
{
    return MsgReplyv(context->rcvid, context->status, data, parts);
}

int resmgr_msgreply(resmgr_context_t *context, const void *data, size_t size)
{
    return resmgr_msgreplyv(context, ONE_PART(data, size));
}
