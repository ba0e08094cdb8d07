"""Carries a program's streams and signals between this process and the workbench.

The frames are those of native/runner/runs/exact.h, with these from the workbench:

    started     the program has begun
    note        text of ours, for standard error
    read N      the program took N bytes of its input
    failed      why the program could not be run to its end
    exit N      this is the status to exit with
    killed N    this is the host's signal to die of
"""

import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import errno
import fcntl
import os
import select
import stat
import time

OWN_FAILURE = 125
"""As for `env` and `timeout`. Test runners take 77 for a skip, and shells 126 and 127 for a bad program."""
CHUNK_BYTES = 64 * 1024
MAX_UNFED_BYTES = 512 * 1024
_PASSED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")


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


class Relay:
    """Writes the output. Input and signals each have a thread, so that a slow reader holds up neither."""

    def __init__(self, link: _socket.socket, described: dict[str, int]) -> None:
        self._link = link
        self._has_input = described["streamed_input"]
        is_file = self._has_input and stat.S_ISREG(os.fstat(0).st_mode)
        self._input_start = os.lseek(0, 0, os.SEEK_CUR) if is_file else None
        self._sending = _thread.allocate_lock()
        self._fed = 0
        self._more_fed = _thread.allocate_lock()
        self._broken: set[int] = set()
        self._has_unnoticed_loss = False
        self._problem: str | None = None

    def send(self, name: str, number: int = 0, data: bytes = b"") -> None:
        with self._sending:
            try:
                self._link.sendall(f"{name} {number} {len(data)}\n".encode() + data)
            except OSError:
                return  # What the workbench said before it left is still to be read.

    def carry(self) -> int:
        """Returns the status to exit with, or minus the signal to die of."""
        with open(self._link.fileno(), "rb", closefd=False) as frames:
            while (header := frames.readline()).endswith(b"\n"):
                name, number, size = header.split()
                if len(data := frames.read(int(size))) < int(size):
                    break
                if name in (b"exit", b"killed"):
                    return self._status(int(number) if name == b"exit" else -int(number))
                if name == b"failed":
                    return complain(data.decode())
                self._take(name, int(number), data)
        return complain("The workbench ended, and the program with it. Run it again.")

    def _take(self, name: bytes, number: int, data: bytes) -> None:
        if name == b"output":
            self._write(number, data)
            self.send("shown", len(data))
        elif name == b"note":
            self._write(2, data)
        elif name == b"started":
            self._start_threads()
        elif name == b"fed":
            self._fed += number
            if self._more_fed.locked():
                self._more_fed.release()
        elif name == b"shut":
            self._has_unnoticed_loss = False
        elif name == b"read" and self._input_start is not None:
            os.lseek(0, self._input_start + number, os.SEEK_SET)

    def _status(self, status: int) -> int:
        if self._problem:
            return complain(self._problem)
        # It had finished before it could be told. Here, it would have died of that write.
        return -_signal.SIGPIPE if status == 0 and self._has_unnoticed_loss else status

    def _write(self, descriptor: int, data: bytes) -> None:
        if descriptor in self._broken:
            return
        try:
            write_whole(descriptor, data)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.ECONNRESET):
                self._problem = f"Cannot write the program's output: {error.strerror}."
            self._broken.add(descriptor)
            self._has_unnoticed_loss = True
            self.send("shut", descriptor)

    def _start_threads(self) -> None:
        """Until now a signal has ended this process, and with it the upload."""
        numbers = {getattr(_signal, name): name for name in _PASSED_SIGNALS}
        passed = {at: name for at, name in numbers.items() if _signal.getsignal(at) != _signal.SIG_IGN}
        # With SIGTTIN blocked, reading a terminal from the background fails and does not stop us.
        _signal.pthread_sigmask(_signal.SIG_BLOCK, [*passed, _signal.SIGTTIN])
        _thread.start_new_thread(self._pass_signals, (passed,))
        if self._has_input:
            _thread.start_new_thread(self._pass_input, ())

    def _pass_signals(self, names: dict[int, str]) -> None:
        while True:
            self.send("signal", 0, f"name={names[_signal.sigwait(names)]}\0".encode())

    def _pass_input(self) -> None:
        sent = 0
        while data := self._read_input(sent):
            self.send("input", 0, data)
            sent += len(data)
            while sent - self._fed >= MAX_UNFED_BYTES:
                self._more_fed.acquire()
        self.send("input")

    def _read_input(self, offset: int) -> bytes:
        """Reads the next bytes. A file's position is left for the end, when the program's share is known."""
        while True:
            try:
                if self._input_start is None:
                    return os.read(0, CHUNK_BYTES)
                return os.pread(0, CHUNK_BYTES, self._input_start + offset)
            except BlockingIOError:
                select.select([0], [], [])
            except OSError as error:
                if error.errno != errno.EIO or not os.isatty(0):
                    self._problem = f"Cannot read the program's input: {error.strerror}."
                    return b""
                time.sleep(0.2)  # We are in the background.
