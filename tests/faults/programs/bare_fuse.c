/* The least that a FUSE pass-through can do: one thread, no rules, no trace. `bare_fuse PATH COMMAND...` */
#include "linux/backend_linux.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/uio.h>

int main(int argc, char **argv)
{
    static _Alignas(8) char received[MIB], data[65536];
    char options[96];
    int real = argc > 2 ? open(argv[1], O_RDONLY) : -1, fuse = open("/dev/fuse", O_RDWR | O_CLOEXEC);
    snprintf(options, sizeof options, "fd=%d,rootmode=100000,user_id=%u,group_id=%u", fuse, getuid(),
             getgid());
    if (real < 0 || unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
        mount("bare", argv[1], "fuse", 0, options))
        return 1;
    if (fork() == 0)
        return execvp(argv[2], argv + 2);
    for (const struct wire_request *request = (void *)received; read(fuse, received, sizeof received) > 0;) {
        struct wire_reply reply = {.unique = request->unique};
        struct wire_init init = {.major = WIRE_MAJOR, .minor = WIRE_MINOR, .max_write = 4096};
        struct wire_opened opened = {.flags = OPENED_DIRECT | OPENED_STREAM};
        struct iovec parts[2] = {{&reply, sizeof reply}};
        if (request->opcode == WIRE_READ)
            parts[1] =
                (struct iovec){data, (size_t)read(real, data, ((struct wire_transfer *)(request + 1))->size)};
        else if (request->opcode == WIRE_INIT)
            parts[1] = (struct iovec){&init, sizeof init};
        else if (request->opcode == WIRE_OPEN)
            parts[1] = (struct iovec){&opened, sizeof opened};
        else
            reply.error = -ENOSYS;
        reply.length = (uint32_t)(sizeof reply + parts[1].iov_len);
        if (writev(fuse, parts, 2) < 0 || request->opcode == WIRE_RELEASE)
            break;
    }
}
