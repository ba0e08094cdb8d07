"""What a build for Linux lacks that one for QNX has, and what glibc keeps apart or hides."""

from qnx_workbench.platforms.toolchain import BuildAdvice, any_of

_FOR_QNX = "run this on a QNX target, or guard it with #ifdef __QNX__."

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
    # These name all that is known to be QNX's. A build meets only those that native/neutrino lacks.
    "header": {
        any_of(r"""
            sys/(neutrino|iofunc|dispatch|resmgr|procmgr|pathmgr|sysmgr|rsrcdbmgr|syspage|iomsg|iomgr|netmgr)\.h
            sys/(siginfo|slog|slogcodes|trace|kercalls|pps|ftype|memmsg|states|hwinfo|cache|dcmd_\w+|can_dcmd)\.h
            sys/(asyncmsg|asoundlib|usbdi|hiddi|io-char|io-pkt|cam_device|dumper|debug|image|sched_aps)\.h
            sys/(procmsg|sysmsg|pathmsg|traceparser|modem|qnx_glob|nto_version|rpi_gpio|f_qnx6|fs_qnx6)\.h
            (devctl|gulliver|atomic|unix|libgf|slog2_parse)\.h (x86_64|aarch64|arm|x86)/(inout|cpu|context)\.h
            (screen|secpol|hw|drvr|img|gf|ha|bps|photon|io-pkt|qh|smmu)/\w[\w-]*\.h camera/camera_api\.h
            pci/(pci|cap_\w+)\.h mm/renderer(/\w+)?\.h
        """): f"<{{}}> is QNX's, and Linux builds lack it: {_FOR_QNX}",
    },
    "name": {
        any_of(r"""
            Msg(Send|Receive|Reply|Read|Write|Error|Info|Current|KeyData|Pause|\w+Event)\w*
            Channel(Create|Destroy)\w* Connect(Attach|Detach|Flags|(Client|Server)Info)\w*
            Thread(Ctl|Create|Destroy|Join|Detach|Cancel)\w* Clock(Cycles|Period|Time|Adjust|Id)(_r)?
            Timer(Timeout|Create|Destroy|Settime|Info|Alarm)(_r)? TraceEvent trace_(logf|logi|logb|nlogf)
            Sched(Get|Set|Info|Yield|Ctl|GetCpuNum)(_r)? Signal(Kill|Action|Procmask|Suspend|Waitinfo)(_r)?
            Sync(TypeCreate|Destroy|Ctl|Mutex[A-Z][a-z]+|Condvar[A-Z][a-z]+|Sem(Post|Wait))(_r)?
            Interrupt(Attach|Detach|Wait|Mask|Unmask|Lock|Unlock|Enable|Disable|Hook)\w*
            name_(attach|detach|open|close) (iofunc|resmgr|procmgr|pathmgr|sysmgr|rsrcdbmgr|secpol|netmgr)_\w+
            (asyncmsg|hwi|pps_(en|de)coder)_\w+ thread_pool_(create|start)
            pci_(device|attach|detach|bdf|capability|(read|write)_config)\w*
            screen_(create|destroy|post|flush|get|set)_(context|window|buffer|event|display|pixmap)\w*
            dispatch_(create|block|handler|context_alloc) (message|pulse|select)_attach
            devctlv? ionotify m(un)?map_device_(io|memory) mem_offset(64)? shm_ctl (in|out)(8|16|32)
            shm_(create|open|delete)_handle posix_typed_mem_open nanospin(_ns)? v?slog[fbi]
            nsec2timespec timespec2nsec pthread_sleepon_\w+ pthread_timedjoin readcond spawn[lv]p?e?
            name_attach_t dispatch_t rcvid_t iov_t SETIOV _NTO_\w+ _PULSE_CODE_\w+ SIGEV_(PULSE|INTR)(_INIT)?
            MsgQueue\w+ thread_pool_control select_(detach|rearm|query) RMSK_(SET|CLR|ISSET|SIZE)
            posix_spawnattr_[gs]et(xflags|runmask|cred|stackmax|sigignore) iofdinfo dircntl
            pthread_attr_[gs]etstack(lazy|prealloc) (read|write)block
            pthread_cluster_\w+ tc(ischars|inject|dropline|[gs]etsize) spawnlp?e slogb pathfind
            ND_LOCAL_NODE SYSPAGE_ENTRY PROT_NOCACHE MAP_PHYS NOFD _[Uu]?[Ii]nt(8|16|32|64)t
        """): f"{{}} is QNX's, and Linux builds lack it: {_FOR_QNX}",
        r"(i|u|l|ul|ll|ull)toa": "{} is in neither QNX 8's C library nor Linux's. Use snprintf().",
        r"flushall": "{} is in neither QNX 8's C library nor Linux's. Use fflush(NULL).",
        r"__get_errno_ptr|_Std(in|out|err)": (
            "{} is QNX's, so the code that uses it was compiled for QNX. Build that again for Linux."
        ),
        r"__(a|ub|t|l)san_\w+": "Some of the code was compiled with -fsanitize. Link with that flag too.",
    },
    "library": {
        r"screen|pps|slog2parse|traceparser|pci|asyncmsg|usbdi|hiddi|io-char|drvr|img|ham|profilingS": (
            f"-l{{}} is QNX's, and Linux builds lack it: {_FOR_QNX}"
        ),
    },
    "message": {
        # The headers of native/neutrino refuse a call with these words.
        r"run this on a QNX target": f"Linux cannot do that as QNX does: {_FOR_QNX}",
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
