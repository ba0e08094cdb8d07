"""This process's own descriptors, and its ways to end."""

import _signal  # type: ignore[import-not-found]
import fcntl
import os
import resource
import select

OWN_FAILURE = 125
"""As for `env` and `timeout`. Test runners take 77 for a skip, and shells 126 and 127 for a bad program."""


def occupy_closed_descriptors() -> int:
    """Opens those of 0, 1 and 2 that are closed, so that no socket becomes one. Returns a bit for each."""
    closed = 0
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        closed |= 1 << descriptor
    os.close(descriptor)
    return closed


def describe_descriptors(closed: int) -> dict[str, int]:
    """Returns the fields of a start frame that give the program streams like ours."""
    given, output, errors = map(os.fstat, range(3))
    is_readable = fcntl.fcntl(0, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
    return {
        "streamed_input": is_readable and not os.path.samestat(given, os.stat(os.devnull)),
        "merged": os.path.samestat(output, errors),
        "tty": os.isatty(1),
        "closed": closed,
    }


def write_whole(descriptor: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        try:
            rest = rest[os.write(descriptor, rest) :]
        except BlockingIOError:
            select.select([], [descriptor], [])


def complain(text: str) -> int:
    """Says what went wrong on our side, and returns the status for that."""
    try:  # noqa: SIM105 - contextlib is slow to import
        write_whole(2, f"qnx-workbench exec: {text}\n".encode(errors="replace"))
    except OSError:
        pass
    return OWN_FAILURE


def die_of(number: int) -> None:
    # No core fits in one byte, and unlike 0, that limit also keeps Linux from starting a crash reporter.
    most = resource.getrlimit(resource.RLIMIT_CORE)[1]
    resource.setrlimit(resource.RLIMIT_CORE, (1 if most else 0, most))
    if number != _signal.SIGKILL and _signal.getsignal(number) != _signal.SIG_DFL:
        _signal.signal(number, _signal.SIG_DFL)
    _signal.pthread_sigmask(_signal.SIG_UNBLOCK, [number])
    _signal.raise_signal(number)
