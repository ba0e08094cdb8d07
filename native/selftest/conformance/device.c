#include "device.h"

#define MAX_HELD 4

char device_path[48];
static iofunc_attr_t device;
static iofunc_notify_t watchers[3];
static receipt_t held[MAX_HELD];
static iofunc_ocb_t *holders[MAX_HELD];
static struct device_counts counts;
static pthread_barrier_t meeting;
static char line[64];
static size_t line_size;
static int ready[2], own_coid, own_code;

static void forget_held(int index)
{
    held[index] = held[--counts.held];
    holders[index] = holders[counts.held];
}

static int on_read(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb)
{
    int nonblocking, error = iofunc_read_verify(context, message, ocb, &nonblocking);
    if (error != EOK || (!line_size && (nonblocking || counts.held == MAX_HELD)))
        return error != EOK ? error : EAGAIN;
    if (!line_size) {
        holders[counts.held] = ocb;
        held[counts.held++] = context->rcvid;
        return _RESMGR_NOREPLY;
    }
    _IO_SET_READ_NBYTES(context, line_size);
    SETIOV(context->iov, line, line_size);
    line_size = 0;
    return _RESMGR_NPARTS(1);
}

static int on_write(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb)
{
    int error = iofunc_write_verify(context, message, ocb, NULL);
    if (error != EOK || message->i.nbytes > sizeof line)
        return error != EOK ? error : EMSGSIZE;
    line_size = (size_t)resmgr_msgread(context, line, message->i.nbytes, sizeof message->i);
    _IO_SET_WRITE_NBYTES(context, line_size);
    if (counts.held) {
        MsgReply(held[--counts.held], (long)line_size, line, line_size);
        line_size = 0;
    } else {
        iofunc_notify_trigger(watchers, 1, IOFUNC_NOTIFY_INPUT);
    }
    return _RESMGR_NPARTS(0);
}

static int on_unblock(resmgr_context_t *context, io_pulse_t *message, iofunc_ocb_t *ocb)
{
    (void)context, (void)ocb;
    for (int i = 0; i < counts.held; i++)
        if (held[i] == RECEIPT_IN(*message)) {
            MsgError(held[i], -1);
            forget_held(i);
        }
    return _RESMGR_NOREPLY;
}

static int on_notify(resmgr_context_t *context, io_notify_t *message, iofunc_ocb_t *ocb)
{
    (void)ocb;
    return iofunc_notify(context, message, watchers,
                         _NOTIFY_COND_OUTPUT | (line_size ? _NOTIFY_COND_INPUT : 0), NULL, NULL);
}

static int on_close(resmgr_context_t *context, void *reserved, iofunc_ocb_t *ocb)
{
    iofunc_attr_lock(&device);
    iofunc_notify_remove(context, watchers);
    for (int i = 0; i < counts.held; i++)
        if (holders[i] == ocb) {
            MsgError(held[i], EBADF);
            forget_held(i--);
        }
    iofunc_attr_unlock(&device);
    return iofunc_close_ocb_default(context, reserved, ocb);
}

static int on_devctl(resmgr_context_t *context, io_devctl_t *message, iofunc_ocb_t *ocb)
{
    int result = iofunc_devctl_default(context, message, ocb);
    unsigned command = (unsigned)message->i.dcmd;
    if (result != _RESMGR_DEFAULT)
        return result;
    memset(&message->o, 0, sizeof message->o);
    if (command == (unsigned)DEVICE_COUNT) {
        counts.opens = device.count;
        memcpy(message + 1, &counts, sizeof counts);
        return _RESMGR_PTR(context, message, sizeof *message + sizeof counts);
    }
    if (command == (unsigned)DEVICE_DOUBLE) {
        *(int *)(message + 1) *= 2;
        message->o.ret_val = 5;
        return _RESMGR_PTR(context, message, sizeof *message + sizeof(int));
    }
    if (command == (unsigned)DEVICE_DIE)
        raise(SIGKILL);
    if (command != (unsigned)DEVICE_MEET)
        return ENOSYS;
    iofunc_attr_unlock(&device);
    pthread_barrier_wait(&meeting);
    iofunc_attr_lock(&device);
    return _RESMGR_PTR(context, message, sizeof *message);
}

static int on_private(message_context_t *context, int type, unsigned flags, void *handle)
{
    (void)type, (void)flags, (void)handle;
    MsgSendPulse(own_coid, -1, own_code, 3);
    return MsgReply(context->rcvid, 99, NULL, 0);
}

static int on_pulse(message_context_t *context, int code, unsigned flags, void *handle)
{
    (void)code, (void)flags, (void)handle;
    iofunc_attr_lock(&device);
    counts.pulses += context->msg->pulse.value.sival_int;
    return iofunc_attr_unlock(&device);
}

static void serve(void)
{
    static resmgr_connect_funcs_t connects;
    static resmgr_io_funcs_t calls;
    dispatch_t *dispatch = dispatch_create();
    iofunc_func_init(_RESMGR_CONNECT_NFUNCS, &connects, _RESMGR_IO_NFUNCS, &calls);
    calls.read = on_read;
    calls.write = on_write;
    calls.unblock = on_unblock;
    calls.notify = on_notify;
    calls.devctl = on_devctl;
    calls.close_ocb = on_close;
    iofunc_attr_init(&device, S_IFCHR | 0640, NULL, NULL);
    device.nbytes = 123;
    IOFUNC_NOTIFY_INIT(watchers);
    pthread_barrier_init(&meeting, NULL, 2);
    int error = resmgr_attach(dispatch, NULL, device_path, _FTYPE_ANY, 0, &connects, &calls, &device) == -1
                    ? errno
                    : EOK;
    message_attach(dispatch, NULL, DEVICE_PRIVATE, DEVICE_PRIVATE, on_private, NULL);
    pulse_attach(dispatch, 0, DEVICE_PULSE, on_pulse, NULL);
    own_code = pulse_attach(dispatch, MSG_FLAG_ALLOC_PULSE, 0, on_pulse, NULL);
    own_coid = message_connect(dispatch, MSG_FLAG_SIDE_CHANNEL);
    thread_pool_attr_t pool = {.handle = dispatch,
                               .context_alloc = dispatch_context_alloc,
                               .block_func = dispatch_block,
                               .unblock_func = dispatch_unblock,
                               .handler_func = dispatch_handler,
                               .context_free = dispatch_context_free,
                               .lo_water = 1,
                               .increment = 1,
                               .hi_water = 2,
                               .maximum = 4};
    EXPECT(write(ready[1], &error, sizeof error), sizeof error);
    if (error == EOK)
        thread_pool_start(thread_pool_create(&pool, POOL_FLAG_USE_SELF));
}

pid_t start_device(void)
{
    int error;
    snprintf(device_path, sizeof device_path, "/dev/conformance/%d", (int)getpid());
    EXPECT(pipe(ready), 0);
    pid_t child = in_child(serve);
    EXPECT(read(ready[0], &error, sizeof error), sizeof error);
    if (error == EPERM || error == EACCES)
        skip("this user may not attach a path");
    EXPECT(error, EOK);
    return child;
}
