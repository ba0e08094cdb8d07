/* With "serve PATH...", a driver whose paths are one file in memory, or with "hold PATH" a device that
 * answers a write only with the next. With "ask PATH STEP...", a client that prints the result of each
 * step. */
struct own_ocb;
#define IOFUNC_OCB_T struct own_ocb
#include <sys/iofunc.h>

#include <devctl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/dispatch.h>
#include <sys/ioctl.h>

#define ADD_ONE __DIOTF(_DCMD_MISC, 1, int)
#define COUNT __DIOF(_DCMD_MISC, 2, int)
#define RESTART __DION(_DCMD_MISC, 3)

#ifdef __SANITIZE_ADDRESS__
#define SANITIZED 1
#else
#define SANITIZED 0
#endif

struct own_ocb {
    iofunc_ocb_t base;
    int commands;
};

static char memory[4 << 20], **own_arguments;
static iofunc_attr_t file;

static struct own_ocb *create(resmgr_context_t *context, iofunc_attr_t *attributes)
{
    (void)context, (void)attributes;
    return calloc(1, sizeof(struct own_ocb));
}

static void destroy(struct own_ocb *ocb)
{
    free(ocb);
}

static int on_read(resmgr_context_t *context, io_read_t *message, struct own_ocb *ocb)
{
    size_t count = min(message->i.nbytes, (size_t)max(file.nbytes - ocb->base.offset, 0));
    resmgr_msgwrite(context, memory + ocb->base.offset, count, 0);
    ocb->base.offset += (off_t)count;
    _IO_SET_READ_NBYTES(context, count);
    return EOK;
}

static int on_write(resmgr_context_t *context, io_write_t *message, struct own_ocb *ocb)
{
    ssize_t count = resmgr_msgread(context, memory + ocb->base.offset, message->i.nbytes, sizeof message->i);
    ocb->base.offset += count;
    file.nbytes = max(file.nbytes, ocb->base.offset);
    _IO_SET_WRITE_NBYTES(context, count);
    return EOK;
}

static int hold_write(resmgr_context_t *context, io_write_t *message, struct own_ocb *ocb)
{
    static rcvid_t held;
    (void)ocb;
    if (!held) {
        held = context->rcvid;
        return _RESMGR_NOREPLY;
    }
    MsgReply(held, message->i.nbytes, NULL, 0);
    _IO_SET_WRITE_NBYTES(context, message->i.nbytes);
    return EOK;
}

static int on_devctl(resmgr_context_t *context, io_devctl_t *message, struct own_ocb *ocb)
{
    /* A short reply is made from this frame after its end, as real drivers do. */
    static int many[16384];
    int one, *volatile numbers = message->i.nbytes > sizeof one || SANITIZED ? many : &one;
    size_t size = message->i.nbytes;
    if (message->i.dcmd == RESTART)
        execv("/proc/self/exe", own_arguments);
    resmgr_msgget(context, numbers, size, sizeof message->i);
    for (size_t i = 0; i < size / sizeof *numbers; i++)
        numbers[i] = message->i.dcmd == COUNT ? ocb->commands : numbers[i] + 1;
    ocb->commands++;
    memset(&message->o, 0, sizeof message->o);
    SETIOV(&context->iov[0], &message->o, sizeof message->o);
    SETIOV(&context->iov[1], numbers, size);
    return _RESMGR_NPARTS(2);
}

static int serve(char **paths, int holds)
{
    static resmgr_connect_funcs_t connects;
    static resmgr_io_funcs_t calls;
    static iofunc_funcs_t own = {.nfuncs = _IOFUNC_NFUNCS, .ocb_calloc = create, .ocb_free = destroy};
    static iofunc_mount_t mount = {.funcs = &own};
    dispatch_t *dispatch = dispatch_create();
    iofunc_func_init(_RESMGR_CONNECT_NFUNCS, &connects, _RESMGR_IO_NFUNCS, &calls);
    calls.read = on_read;
    calls.write = holds ? hold_write : on_write;
    calls.devctl = on_devctl;
    calls.stat = holds ? NULL : calls.stat;
    iofunc_attr_init(&file, (holds ? S_IFCHR : S_IFREG) | 0666, NULL, NULL);
    file.mount = &mount;
    for (; *paths; paths++)
        if (resmgr_attach(dispatch, &(resmgr_attr_t){.nparts_max = 2}, *paths, _FTYPE_ANY, 0, &connects,
                          &calls, &file) < 0)
            return perror(*paths), 1;
    puts("ready");
    fflush(stdout);
    for (dispatch_context_t *context = dispatch_context_alloc(dispatch); dispatch_block(context);)
        dispatch_handler(context);
    return 1;
}

static int ask(const char *path, char **steps)
{
    static int numbers[16384];
    int fd = open(path, O_RDWR);
    for (; *steps; steps++) {
        size_t count = strcmp(*steps, "long") == 0 ? 16384 : 1;
        int error = EOK;
        numbers[count - 1] = 41;
        if (strcmp(*steps, "restart") == 0) {
            error = devctl(fd, RESTART, NULL, 0, NULL);
            waitfor(path, 60000, 1);
            fd = open(path, O_RDWR);
        } else if (strcmp(*steps, "ioctl") == 0) {
            error = ioctl(fd, COUNT, numbers) == -1 ? errno : EOK;
        } else {
            error = devctl(fd, strcmp(*steps, "count") == 0 ? COUNT : ADD_ONE, numbers,
                           count * sizeof *numbers, NULL);
        }
        error ? printf("%s\n", strerror(error)) : printf("%d\n", numbers[count - 1]);
    }
    return 0;
}

int main(int argc, char **argv)
{
    (void)argc;
    own_arguments = argv;
    return strcmp(argv[1], "ask") == 0 ? ask(argv[2], argv + 3)
                                       : serve(argv + 2, strcmp(argv[1], "hold") == 0);
}
