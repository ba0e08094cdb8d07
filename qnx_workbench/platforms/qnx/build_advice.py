"""What a build for QNX lacks that one for Linux has.

The functions are held to the names that QNX 8.0's libc exports. The rest is from public ports to QNX.
"""

from qnx_workbench.platforms.toolchain import BuildAdvice, any_of

_GUARD = "Guard its use with #ifndef __QNX__."
_NO_HEADER = "QNX has no such header."

SYMBOL_LIBRARIES = {
    any_of(r"""
        (socket|socketpair|bind|listen|accept4?|connect|shutdown|(send|recv)(to|from|m?msg)?) [gs]etsockopt
        get(sock|peer)name (get|free)(addrinfo|ifaddrs) getnameinfo gai_strerror gethostby(name2?|addr)(_r)?
        getservby(name|port) getprotoby(name|number) _*inet_(addr|aton|ntoa|ntop|pton) h_errno
        if_(nametoindex|indextoname) in6addr_(any|loopback)
    """): "socket",
    r"reg(comp|exec|error|free)": "regex",
    # In libc until 7.1.
    r"inotify_(init1?|add_watch|rm_watch)": "fsnotify",
}

ADVICE: BuildAdvice = {
    "header": {
        r"sys/(epoll|eventfd|signalfd|timerfd|event)\.h": f"{_NO_HEADER} Use poll() and a pipe.",
        r"execinfo\.h": f"{_NO_HEADER} Its C library has no backtrace() either. {_GUARD}",
        r"(endian|byteswap)\.h": f"{_NO_HEADER} Use __BYTE_ORDER__ and __builtin_bswap32().",
        r"fts\.h": f"{_NO_HEADER} Use nftw().",
        r"sys/(vfs|statfs)\.h": f"{_NO_HEADER} Use <sys/statvfs.h>.",
        any_of(r"""
            (linux|asm|asm-generic|netpacket)/.* bits/(types|wordsize)\b.* netinet/ether\.h
            (features|syscall|mntent|pty|argp|obstack|mcheck|ieee754)\.h
            sys/(prctl|syscall|sysinfo|sendfile|personality|ptrace|fanotify|klog|io|sysmacros|xattr|pidfd)\.h
        """): f"{_NO_HEADER} It is Linux's: guard it, and the code that needs it, with #ifdef __linux__.",
        r"sys/netmgr\.h": "QNX 8.0 has no Qnet. Leave the header out, and pass 0 for the node.",
    },
    "name": {
        "SA_RESTART": "QNX has no {}. Guard it with #ifdef, and retry calls that fail with EINTR.",
        r"d_type|DT_(REG|DIR|LNK|CHR|BLK|FIFO|SOCK|UNKNOWN)": (
            "QNX's struct dirent has no d_type. Call stat() on the entry."
        ),
        any_of(r"""
            epoll_(create1?|ctl|p?wait) eventfd(_read|_write)? signalfd timerfd_(create|[gs]ettime)
            kqueue kevent
        """): "QNX's C library has no {}(). Use poll() and a pipe.",
        r"(pthread(_attr)?|sched)_[gs]etaffinity(_np)?|cpu_set_t|CPU_(ZERO|SET|ISSET|COUNT)": (
            "QNX's C library has no {}. Bind a thread to processors with ThreadCtl(_NTO_TCTL_RUNMASK, ...)."
        ),
        r"CLOCK_(MONOTONIC_(RAW|COARSE)|BOOTTIME)": "{} is Linux's. Use CLOCK_MONOTONIC.",
        r"madvise|MADV_[A-Z]+": "QNX's C library has no madvise(). Use posix_madvise().",
        r"fallocate": "QNX's C library has no {}(). Use posix_fallocate().",
        r"f?statfs": "QNX's C library has no {}(). Use statvfs().",
        r"vfork|clone": "QNX 8.0's C library has no {}(). Use posix_spawn() or fork().",
        r"sched_getcpu": "QNX's C library has no {}(). Use SchedGetCpuNum().",
        r"pthread_timedjoin_np": "QNX calls that pthread_timedjoin().",
        r"pthread_yield": "QNX's C library has no {}(). Use sched_yield().",
        r"getrandom|getentropy": "QNX's C library has no {}(). Read /dev/urandom.",
        r"program_invocation_(short_)?name": "{} is glibc's. Use getprogname().",
        any_of(r"""
            backtrace(_symbols(_fd)?)? prctl syscall sysinfo get_nprocs(_conf)? mremap memfd_create dup3
            splice sendfile unshare setns getauxval secure_getenv pthread_getattr_np pthread_tryjoin_np
            strchrnul memrchr mempcpy qsort_r fopencookie [gs]etres[ug]id (get|set|make|swap)context
        """): f"QNX 8.0's C library has no {{}}(). {_GUARD}",
        any_of(r"""
            SO_PEERCRED SYS_(gettid|futex) PR_SET_(NAME|PDEATHSIG) O_(PATH|TMPFILE|NOATIME)
            MAP_(POPULATE|HUGETLB)
        """): f"{{}} is Linux's. {_GUARD}",
        r"__(errno_location|isoc(99|23)_\w+|ctype_(b|tolower|toupper)_loc|assert_fail|libc_start_main)": (
            "{} is glibc's, so the code that uses it was compiled for Linux. Build that again for QNX."
        ),
        r"__asan_\w+": "qcc does not link a sanitizer's runtime by itself. Link with -lasan.",
        r"__ubsan_\w+": "qcc does not link a sanitizer's runtime by itself. Link with -lubsan.",
    },
    "library": {
        r"pthreads?|rt|dl|util": "QNX has these functions in libc: leave out -l{}.",
        r"nsl|resolv|anl": "QNX has its network functions in libsocket: use -lsocket for -l{}.",
        r"(std)?c\+\+fs": "QNX 7.1 has std::filesystem in -lc++fs, and 8.0 needs no library.",
    },
    "message": {
        r"undefined .*@+GLIBC(XX)?_": (
            "That symbol is glibc's, so the library that needs it was built for Linux. Get one built for QNX."
        ),
        r"^unknown option": (
            "qcc is not gcc. Leave it out, or hand it on with -Wc, to the compiler or -Wl, to the linker."
        ),
    },
}
