"""The vocabulary of scenarios."""

from collections.abc import Mapping
from dataclasses import dataclass

OF_ANY = ("open", "read", "write", "devctl", "stat")
"""What `any` selects. Stored scenarios depend on what it counts."""
OPERATIONS = (*OF_ANY, "fsync", "close", "poll")
CONDITIONS = ("nth", "after", "every", "count", "cmd", "pid", "chance")
SERVICE_ACTIONS = ("kill", "freeze", "restart")
# What each action can act on.
ACTIONS = {
    "errno": OPERATIONS,
    "delay": OPERATIONS,
    "short": ("read", "write"),
    "eof": ("read",),
    "corrupt": ("read", "write", "devctl"),
    "replace": ("read", "write", "devctl"),
    "hangup": ("read", "write", "devctl", "fsync", "poll"),
    **dict.fromkeys(SERVICE_ACTIONS, OPERATIONS),
}
_ON_QNX = {
    "TCGETS": "DCMD_CHR_TCGETATTR",
    "TCSETS": "DCMD_CHR_TCSETATTR",
    "TCSETSW": "DCMD_CHR_TCSETATTRD",
    "TCSETSF": "DCMD_CHR_TCSETATTRF",
    "TCFLSH": "DCMD_CHR_TCFLUSH",
    "TCSBRK": "DCMD_CHR_TCDRAIN",
    "TCXONC": "DCMD_CHR_TCFLOW",
    "TIOCGWINSZ": "DCMD_CHR_GETSIZE",
    "TIOCSWINSZ": "DCMD_CHR_SETSIZE",
    "TIOCMGET": "DCMD_CHR_LINESTATUS",
    "TIOCOUTQ": "DCMD_CHR_OSCHARS",
    "FIONREAD": "DCMD_CHR_ISCHARS",
}
_OF_ONE_SYSTEM = (
    "TIOCMSET TIOCMBIS TIOCMBIC TIOCEXCL TIOCNXCL TIOCSBRK TIOCCBRK TIOCGETD TIOCSETD TIOCGICOUNT TIOCGRS485 "
    "TIOCSRS485 DCMD_CHR_SERCTL DCMD_CHR_TTYINFO DCMD_ALL_GETFLAGS DCMD_ALL_SETFLAGS"
)
COMMANDS = {name: name for name in (*_ON_QNX, *_OF_ONE_SYSTEM.split())} | {
    on_qnx: name for name, on_qnx in _ON_QNX.items()
}
"""Each name that `cmd=` takes, with the one that traces use for it on both systems."""
CERTAIN = 1_000_000
"""A chance is in millionths."""
_ERRORS_OF_BOTH_SYSTEMS = (
    "EPERM ENOENT ESRCH EINTR EIO ENXIO E2BIG ENOEXEC EBADF ECHILD EAGAIN EWOULDBLOCK ENOMEM EACCES "
    "EFAULT ENOTBLK EBUSY EEXIST EXDEV ENODEV ENOTDIR EISDIR EINVAL ENFILE EMFILE ENOTTY ETXTBSY EFBIG "
    "ENOSPC ESPIPE EROFS EMLINK EPIPE EDOM ERANGE ENOMSG EDEADLK ENOLCK ECANCELED ENOTSUP EOPNOTSUPP "
    "EDQUOT EOWNERDEAD ENODATA ETIME ENOLINK EPROTO EBADMSG ENAMETOOLONG EOVERFLOW EILSEQ ENOSYS ELOOP "
    "ENOTEMPTY ESTALE EINPROGRESS EALREADY EMSGSIZE EADDRINUSE ENETDOWN ENETUNREACH ECONNABORTED "
    "ECONNRESET ENOBUFS ENOTCONN ETIMEDOUT ECONNREFUSED EHOSTUNREACH "
)
ERRORS = tuple(_ERRORS_OF_BOTH_SYSTEMS.split())


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    line: int
    column: int
    op: str
    conditions: Mapping[str, int]
    """A `cmd` that was given by name is 0 here, and is in `command`."""
    action: str
    argument: int | str | bytes | None
    command: str | None = None
    service: str | None = None

    @property
    def selects(self) -> frozenset[str]:
        """The operations that it counts."""
        if "cmd" in self.conditions:
            return frozenset({"devctl"})
        return frozenset(OF_ANY if self.op == "any" else (self.op,))

    @property
    def acts_on(self) -> frozenset[str]:
        return self.selects.intersection(ACTIONS[self.action])
