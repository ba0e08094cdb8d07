/* /dev/qshim/NAME: write commands to it, and read the replies, or the counters if none was written. */
#include "backend_qnx.h"

#include <fcntl.h>

#include "../base/system.h"
#include "../engine/commands.h"

#define CONTROL_PATH "/dev/qshim/%.64s"

static int on_read(resmgr_context_t *context, io_read_t *message, iofunc_ocb_t *ocb)
{
    struct client *client = (struct client *)ocb;
    int error = iofunc_read_verify(context, message, ocb, NULL);
    if (error != EOK)
        return error;
    if ((message->i.xtype & _IO_XTYPE_MASK) != _IO_XTYPE_NONE)
        return ENOSYS;
    if (client->reply.length == 0)
        commands_run("status", 6, &client->reply);
    size_t left = client->reply.length - client->reply_read, asked = _IO_READ_GET_NBYTES(message);
    size_t length = asked < left ? asked : left;
    MsgReply(context->rcvid, (long)length, client->reply.data + client->reply_read, length);
    client->reply_read += length;
    return _RESMGR_NOREPLY;
}

static int on_write(resmgr_context_t *context, io_write_t *message, iofunc_ocb_t *ocb)
{
    struct client *client = (struct client *)ocb;
    size_t length = _IO_WRITE_GET_NBYTES(message);
    int error = iofunc_write_verify(context, message, ocb, NULL);
    if (error != EOK)
        return error;
    if ((message->i.xtype & _IO_XTYPE_MASK) != _IO_XTYPE_NONE)
        return ENOSYS;
    if (length > MAX_COMMAND)
        return EMSGSIZE;
    char *text = shim_zeroed(length);
    client->reply.length = client->reply_read = 0;
    if (resmgr_msgget(context, text, length, sizeof message->i) != (ssize_t)length)
        error = EBADMSG;
    else if (!commands_run(text, length, &client->reply))
        error = EINVAL;
    free(text);
    _IO_SET_WRITE_NBYTES(context, length);
    return error == EOK ? _RESMGR_NPARTS(0) : error;
}

int control_attach(dispatch_t *dispatch, const char *name)
{
    static resmgr_connect_funcs_t connects;
    static resmgr_io_funcs_t calls;
    static iofunc_attr_t attributes;
    struct stat status;
    char path[96];
    snprintf(path, sizeof path, CONTROL_PATH, name);
    if (stat(path, &status) == 0)
        shim_die(STATUS_CANNOT_ATTACH, "%s exists. Stop that shim, or choose a name with -n.", path);
    iofunc_func_init(_RESMGR_CONNECT_NFUNCS, &connects, _RESMGR_IO_NFUNCS, &calls);
    calls.read = on_read;
    calls.write = on_write;
    iofunc_attr_init(&attributes, S_IFCHR | 0600, NULL, NULL);
    attributes.uid = geteuid();
    return attach_path(dispatch, path, 0, &connects, &calls, &attributes);
}

void backend_ask(const char *name, const struct bytes *command, struct bytes *reply)
{
    char path[96];
    snprintf(path, sizeof path, CONTROL_PATH, name);
    int fd = open(path, O_RDWR);
    if (fd < 0)
        shim_die(STATUS_CANNOT_ATTACH, "cannot open %s: %s. Is that shim running?", path, strerror(errno));
    /* A refused command fails with EINVAL, and its reply says why. After `stop` the shim may be gone. */
    if (!write_whole(fd, command->data, command->length) && errno != EINVAL)
        shim_die(STATUS_CANNOT_ATTACH, "cannot write to %s: %s.", path, strerror(errno));
    bytes_read(reply, fd, 8 * MIB);
    close(fd);
}

/* Every process sees the shim already. */
void backend_join(const char *name)
{
    (void)name;
}
