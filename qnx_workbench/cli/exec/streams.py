"""Carries a program's streams and signals between this process and the workbench.

The frames are those of native/runner/runs/exact.h, with these from the workbench:

    started     the program has begun
    note        text of ours, for standard error
    read N      the program took N bytes of its input
    failed      why the program could not be run to its end
    exit N      this is the status to exit with
    killed N    this is the host's signal to die of
"""

import _queue
import _signal  # type: ignore[import-not-found]
import _socket
import _thread
import errno
import os
import select
import stat
import time

from qnx_workbench.cli.exec.process import complain, die_of, write_whole

CHUNK_BYTES = 64 * 1024
MAX_UNFED_BYTES = 512 * 1024
LAST_OUTPUT_S = 1
"""How long the reader has to take the rest, once a signal of ours has ended the program."""
_PASSED_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2")

Frame = tuple[bytes, int, bytes]


class Relay:
    """Writes the output. Frames, input and signals each have a thread, so a slow reader holds up none."""

    def __init__(self, link: _socket.socket, described: dict[str, int]) -> None:
        self._link = link
        self._stream = open(link.fileno(), "rb", closefd=False)  # noqa: SIM115 - it ends with the process
        self._received: _queue.SimpleQueue[Frame | None] = _queue.SimpleQueue()
        self._signals_passed: set[int] = set()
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
        frame = self._read_frame()
        if frame and frame[0] == b"started":
            self._start_threads()
        else:
            self._received.put(None)
        while frame:
            name, number, data = frame
            if name in (b"exit", b"killed"):
                return self._status(number if name == b"exit" else -number)
            if name == b"failed":
                return complain(data.decode())
            self._take(name, number, data)
            frame = self._received.get()
        return complain("The workbench ended, and the program with it. Run it again.")

    def _read_frame(self) -> Frame | None:
        try:
            name, number, size = self._stream.readline().split()
            data = self._stream.read(int(size))
        except (OSError, ValueError):
            return None
        return (name, int(number), data) if len(data) == int(size) else None

    def _receive(self) -> None:
        while frame := self._read_frame():
            name, number, _ = frame
            self._received.put(frame)
            if name == b"fed":
                self._fed += number
                if self._more_fed.locked():
                    self._more_fed.release()
            elif name == b"killed" and number in self._signals_passed:
                time.sleep(LAST_OUTPUT_S)
                die_of(number)
        self._received.put(None)

    def _take(self, name: bytes, number: int, data: bytes) -> None:
        if name == b"output":
            self._write(number, data)
            self.send("shown", len(data))
        elif name == b"note":
            self._write(2, data)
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
        _thread.start_new_thread(self._receive, ())
        _thread.start_new_thread(self._pass_signals, (passed,))
        if self._has_input:
            _thread.start_new_thread(self._pass_input, ())

    def _pass_signals(self, names: dict[int, str]) -> None:
        while True:
            self._signals_passed.add(number := _signal.sigwait(names))
            self.send("signal", number, f"name={names[number]}\0".encode())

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
