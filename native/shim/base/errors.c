#include "errors.h"

#define NAMED(error) {#error, error}

static const struct {
    const char *name;
    int number;
} ERRORS[] = {
    NAMED(EPERM),       NAMED(ENOENT),       NAMED(ESRCH),        NAMED(EINTR),        NAMED(EIO),
    NAMED(ENXIO),       NAMED(E2BIG),        NAMED(ENOEXEC),      NAMED(EBADF),        NAMED(ECHILD),
    NAMED(EAGAIN),      NAMED(EWOULDBLOCK),  NAMED(ENOMEM),       NAMED(EACCES),       NAMED(EFAULT),
    NAMED(ENOTBLK),     NAMED(EBUSY),        NAMED(EEXIST),       NAMED(EXDEV),        NAMED(ENODEV),
    NAMED(ENOTDIR),     NAMED(EISDIR),       NAMED(EINVAL),       NAMED(ENFILE),       NAMED(EMFILE),
    NAMED(ENOTTY),      NAMED(ETXTBSY),      NAMED(EFBIG),        NAMED(ENOSPC),       NAMED(ESPIPE),
    NAMED(EROFS),       NAMED(EMLINK),       NAMED(EPIPE),        NAMED(EDOM),         NAMED(ERANGE),
    NAMED(ENOMSG),      NAMED(EDEADLK),      NAMED(ENOLCK),       NAMED(ECANCELED),    NAMED(ENOTSUP),
    NAMED(EOPNOTSUPP),  NAMED(EDQUOT),       NAMED(EOWNERDEAD),   NAMED(ENODATA),      NAMED(ETIME),
    NAMED(ENOLINK),     NAMED(EPROTO),       NAMED(EBADMSG),      NAMED(ENAMETOOLONG), NAMED(EOVERFLOW),
    NAMED(EILSEQ),      NAMED(ENOSYS),       NAMED(ELOOP),        NAMED(ENOTEMPTY),    NAMED(ESTALE),
    NAMED(EINPROGRESS), NAMED(EALREADY),     NAMED(EMSGSIZE),     NAMED(EADDRINUSE),   NAMED(ENETDOWN),
    NAMED(ENETUNREACH), NAMED(ECONNABORTED), NAMED(ECONNRESET),   NAMED(ENOBUFS),      NAMED(ENOTCONN),
    NAMED(ETIMEDOUT),   NAMED(ECONNREFUSED), NAMED(EHOSTUNREACH),
};

int error_named(const char *name, size_t length)
{
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++)
        if (strlen(ERRORS[i].name) == length && memcmp(ERRORS[i].name, name, length) == 0)
            return ERRORS[i].number;
    return 0;
}

const char *error_name(int error)
{
    for (size_t i = 0; i < COUNT_OF(ERRORS); i++)
        if (ERRORS[i].number == error)
            return ERRORS[i].name;
    return NULL;
}
