"""Which process is a virtual target's QEMU. A pid file alone proves nothing: pids are reused."""

import asyncio
import contextlib
import ctypes
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import TargetState
from qnx_workbench.platforms.qnx.images.directory import PID_FILE
from qnx_workbench.targets.machines.folder import MachineFolder
from qnx_workbench.targets.records import TargetRecord

SIGNAL_WAIT_S = 10
# Linux's numbers. A Python that was built against old kernel headers, as conda's is, lacks both calls.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434


@dataclass(frozen=True, slots=True)
class Qemu:
    pid: int
    ours: bool
    """False for one that `mkqnximage --run` started, which is on a bridge and has none of our sockets."""


def machine_state(record: TargetRecord) -> tuple[TargetState, int | None]:
    qemu = find_qemu(record)
    pid = qemu.pid if qemu else None
    if MachineFolder.of(record).is_booting():
        return "booting", pid
    return "running" if qemu else "stopped", pid


def find_qemu(record: TargetRecord) -> Qemu | None:
    pid_file = MachineFolder.of(record).pid_file
    if (pid := _read_pid(pid_file)) and str(pid_file) in _qemu_arguments(pid):
        return Qemu(pid, ours=True)
    image = Path(record.directory or "")
    if (pid := _read_pid(image / PID_FILE)) and _qemu_arguments(pid) and _uses_image(pid, image):
        return Qemu(pid, ours=False)
    return None


async def end_qemu(record: TargetRecord) -> bool:
    """Ends the target's QEMU, which flushes its disks on SIGTERM. False if none was running."""
    with _handle(record) as handle:
        if handle is None:
            return False
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                _system_call(_PIDFD_SEND_SIGNAL, handle, number, 0, 0)
            with contextlib.suppress(TimeoutError):
                await within(_exited(handle), SIGNAL_WAIT_S)
                return True
    hint = "It is stuck in the kernel, probably on a file system. Try again when that answers."
    raise WorkbenchError("timeout", f"The QEMU of {record.name} outlived SIGKILL.", hint)


async def wait_for_exit(record: TargetRecord) -> None:
    with _handle(record) as handle:
        if handle is not None:
            await _exited(handle)


@contextlib.contextmanager
def _handle(record: TargetRecord) -> Iterator[int | None]:
    """A pidfd. The process is verified after it is opened, so a signal can reach no other."""
    handle = None
    if qemu := find_qemu(record):
        with contextlib.suppress(ProcessLookupError):
            handle = _system_call(_PIDFD_OPEN, qemu.pid, 0)
    try:
        yield handle if find_qemu(record) == qemu else None
    finally:
        if handle is not None:
            os.close(handle)


def _system_call(*words: int) -> int:
    result: int = ctypes.CDLL(None, use_errno=True).syscall(*map(ctypes.c_long, words))
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


async def _exited(handle: int) -> None:
    loop = asyncio.get_running_loop()
    gone = asyncio.Event()
    loop.add_reader(handle, gone.set)
    try:
        await gone.wait()
    finally:
        loop.remove_reader(handle)


def _read_pid(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            return max(int(file.read(20)), 0)
    except (OSError, ValueError):
        return None


def _qemu_arguments(pid: int) -> list[str]:
    """Empty unless `pid` is a live QEMU that this user may look into."""
    try:
        if not Path(f"/proc/{pid}/exe").readlink().name.startswith(("qemu-system-", "qemu-kvm")):
            return []
        return os.fsdecode(Path(f"/proc/{pid}/cmdline").read_bytes()).split("\0")
    except OSError:
        return []


def _uses_image(pid: int, image: Path) -> bool:
    # With -daemonize QEMU leaves its directory, but it still holds the disk.
    with contextlib.suppress(OSError):
        if Path(f"/proc/{pid}/cwd").readlink() == image:
            return True
        for link in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                if link.readlink().is_relative_to(image):
                    return True
    return False
