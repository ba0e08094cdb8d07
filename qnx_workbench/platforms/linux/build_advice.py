"""What a build for Linux lacks that one for QNX has, and what glibc keeps apart or hides."""

from qnx_workbench.platforms.toolchain import BuildAdvice, any_of

_FOR_QNX = "Build for a QNX target, or guard it with #ifdef __QNX__."

# glibc has had all of these in libc since 2.34.
SYMBOL_LIBRARIES = {
    any_of(r"""
        pthread_(create|join|detach|cancel|kill|once|atfork|sigmask|[gs]etspecific|[gs]etname_np)
        pthread_(key|mutex|mutexattr|cond|condattr|rwlock|barrier|spin|attr)_[a-z]+
        sem_(init|destroy|open|close|unlink|post|wait|trywait|timedwait|getvalue)
    """): "pthread",
    r"dl(open|sym|close|error|addr)": "dl",
    any_of(r"""
        mq_(open|close|unlink|(timed)?(send|receive)|[gs]etattr|notify) shm_(open|unlink)
        timer_(create|delete|[gs]ettime|getoverrun) aio_(read|write|error|return|suspend|cancel|fsync)
    """): "rt",
    r"openpty|forkpty": "util",
}

ADVICE: BuildAdvice = {
    "header": {
        any_of(r"""
            sys/(neutrino|iofunc|dispatch|resmgr|procmgr|pathmgr|sysmgr|rsrcdbmgr|syspage|iomsg|iomgr|netmgr)\.h
            sys/(siginfo|slog|slogcodes|trace|kercalls|pps|ftype|memmsg|states|hwinfo|cache|dcmd_\w+|can_dcmd)\.h
            (devctl|gulliver|atomic|secpol/secpol|screen/screen)\.h hw/(inout|i2c|spi-master|pci|sysinfo)\.h
        """): f"That header is QNX's. {_FOR_QNX}",
        r"process\.h": "QNX and Windows have that header. On Linux, use <unistd.h> and <spawn.h>.",
    },
    "name": {
        "EOK": "EOK is QNX's name for 0. Build for a QNX target, or add -DEOK=0.",
        "delay": "QNX has delay(), and Linux has not. Use usleep() or nanosleep().",
        r"strlc(py|at)": "QNX has {}(), but glibc only since 2.38. Use snprintf().",
        any_of(r"""
            Msg(Send|Receive|Reply|Read|Write)(s?vs?)?(nc)?(_r)? Msg(SendPulse|ReceivePulse|Error|Info)(_r)?
            Msg(Deliver|Register)Event(_r)? Channel(Create|Destroy)(_r)? Connect(Attach|Detach)(_r)?
            ThreadCtl(_r)? Clock(Cycles|Period|Time) TimerTimeout TraceEvent SchedGetCpuNum
            Interrupt(Attach(Event|Thread)?|Detach|Wait|Mask|Unmask) name_(attach|detach|open|close)
            (iofunc|resmgr|procmgr)_\w+ dispatch_(create|block|handler|context_alloc) (message|pulse)_attach
            thread_pool_(create|start) devctlv? ionotify mmap_device_(io|memory) nanospin(_ns)? slogf
            nsec2timespec timespec2nsec pthread_sleepon_\w+ pthread_timedjoin readcond spawn[lv]p?e?
            name_attach_t dispatch_t rcvid_t iov_t SETIOV _NTO_\w+ _PULSE_CODE_\w+ SIGEV_PULSE(_INIT)?
            ND_LOCAL_NODE SYSPAGE_ENTRY PROT_NOCACHE MAP_PHYS NOFD _[Uu]?[Ii]nt(8|16|32|64)t
        """): f"QNX has {{}}, and Linux has not. {_FOR_QNX}",
        r"__get_errno_ptr|_Std(in|out|err)": (
            "{} is QNX's, so the code that uses it was compiled for QNX. Build that again for Linux."
        ),
        r"__(a|ub|t|l)san_\w+": "Some of the code was compiled with -fsanitize. Link with that flag too.",
    },
    "library": {
        r"socket|regex": "Linux has these functions in libc: leave out -l{} for this target.",
        r"screen|secpol|pps|fsnotify|slog2parse|traceparser": "-l{} is QNX's. Build for a QNX target.",
    },
    "message": {
        r"undefined .*@+GLIBC(XX)?_\d": (
            "A library was built against a newer C or C++ library than this compiler's. "
            "Build it with this one."
        ),
        r"unrecognized command.line option '-(V|Y_|Wc,|lang-c)": (
            "That option is qcc's. Leave it out: for QNX, CC already names the architecture."
        ),
        r"\b(qcc|q\+\+): (No such file|(command )?not found)": (
            "The project calls QNX's compiler by name. "
            "Build for a QNX target, or have it use $(CC) and $(CXX)."
        ),
    },
}
