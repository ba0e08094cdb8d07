/* A resource manager that shows the server's total as /dev/counter. Writing a number adds it.
 * With the argument "subscribe", a read deadlocks with the server, which opens the path in turn. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/iofunc.h>

#include <sys/dispatch.h>

#include "counter.h"

static int server;
static uint16_t type_of_reads = ADD;

static long ask(uint16_t type, int32_t value)
{
    struct request request = {type, value};
    return MsgSend(server, &request, sizeof request, NULL, 0);
}

static int on_read(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb)
{
    static char line[32];
    int error = iofunc_read_verify(context, message, ocb, NULL);
    if (error != EOK)
        return error;
    long total = ask(type_of_reads, 0);
    if (total == -1)
        return EIO;
    off_t length = snprintf(line, sizeof line, "%ld\n", total), start = min(ocb->offset, length);
    size_t count = min((size_t)(length - start), _IO_READ_GET_NBYTES(message));
    ocb->offset += (off_t)count;
    SETIOV(context->iov, line + start, count);
    _IO_SET_READ_NBYTES(context, count);
    return _RESMGR_NPARTS(1);
}

static int on_write(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb)
{
    char text[16] = "";
    size_t count = _IO_WRITE_GET_NBYTES(message);
    int error = iofunc_write_verify(context, message, ocb, NULL);
    if (error != EOK)
        return error;
    if (count >= sizeof text || resmgr_msgget(context, text, count, sizeof message->i) == -1)
        return EINVAL;
    _IO_SET_WRITE_NBYTES(context, count);
    return ask(ADD, atoi(text)) == -1 ? EIO : _RESMGR_NPARTS(0);
}

int main(int argc, char **argv)
{
    static resmgr_connect_funcs_t connects;
    static resmgr_io_funcs_t calls;
    static iofunc_attr_t device;
    if (argc > 1 && strcmp(argv[1], "subscribe") == 0)
        type_of_reads = SUBSCRIBE_BY_PATH;
    iofunc_func_init(_RESMGR_CONNECT_NFUNCS, &connects, _RESMGR_IO_NFUNCS, &calls);
    calls.read = on_read;
    calls.write = on_write;
    iofunc_attr_init(&device, S_IFCHR | 0666, NULL, NULL);
    dispatch_t *dispatch = dispatch_create();
    if ((server = name_open(COUNTER_NAME, 0)) != -1 && dispatch &&
        resmgr_attach(dispatch, NULL, COUNTER_PATH, _FTYPE_ANY, 0, &connects, &calls, &device) != -1)
        for (dispatch_context_t *context = dispatch_context_alloc(dispatch);
             context && dispatch_block(context);)
            dispatch_handler(context);
    perror("device");
    return 1;
}
