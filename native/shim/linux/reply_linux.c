/* Sends replies and notices to the kernel, through /dev/fuse. */
#include "backend_linux.h"

#include <sys/uio.h>

#include "../traces/recorder.h"

static void send_to_kernel(struct wire_reply header, struct iovec head, struct iovec data)
{
    struct iovec parts[] = {{&header, sizeof header}, head, data};
    header.length = (uint32_t)(sizeof header + head.iov_len + data.iov_len);
    /* ENOENT: the client has gone, or the request that an interruption named has been answered. */
    if (writev(mounted.fuse, parts, 3) < 0 && errno != ENOENT && errno != ENODEV)
        recorder_note("the kernel refused a reply: %s.", strerror(errno));
}

void fuse_reply(uint64_t unique, int error, const void *head, size_t head_length, const void *data,
                size_t length)
{
    send_to_kernel((struct wire_reply){.error = -error, .unique = unique},
                   (struct iovec){(void *)head, error ? 0 : head_length},
                   (struct iovec){(void *)data, error ? 0 : length});
}

void backend_became_ready(struct handle *handle, short events)
{
    uint64_t kernel_handle = (uintptr_t)__atomic_load_n(&handle->native, __ATOMIC_RELAXED);
    (void)events;
    send_to_kernel((struct wire_reply){.error = NOTICE_OF_POLL}, (struct iovec){&kernel_handle, 8},
                   (struct iovec){0});
}

/* It stores a last byte in the kernel's cache, which no read uses. Now and then those pages are dropped. */
void fuse_tell_length(uint64_t length)
{
    static atomic_uint stores;
    uint64_t last_byte[3] = {1, length - 1, 1}, all_pages[3] = {1, 0, 0};
    send_to_kernel((struct wire_reply){.error = NOTICE_OF_DATA}, (struct iovec){last_byte, sizeof last_byte},
                   (struct iovec){"", 1});
    if (++stores % 256 == 0)
        send_to_kernel((struct wire_reply){.error = NOTICE_OF_CHANGE},
                       (struct iovec){all_pages, sizeof all_pages}, (struct iovec){0});
}
