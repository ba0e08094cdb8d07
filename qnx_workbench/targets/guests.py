"""Finds a virtual target's guest: the workbench's files about it, its QEMU process and its address."""

import asyncio
import contextlib
import ctypes
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.host.tasks import within
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import TargetState
from qnx_workbench.platforms.qnx.images import directory as layout
from qnx_workbench.platforms.qnx.images.image import ask_for_address
from qnx_workbench.targets.records import OWN_FOLDER, TargetRecord

MONITOR_SOCKET = "qemu-monitor.sock"
SERIAL_SOCKET = "qemu-serial.sock"
SSH_PORT = 22
PINS_FIRST_KEY = "pins_first_key"
SIGNAL_WAIT_S = 10
# Linux's numbers. A Python that was built against old kernel headers, as conda's is, lacks both calls.
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434


class MachineFolder:
    """The workbench's own files about one virtual target. They stay out of the image's directory."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.pid_file = path / "qemu.pid"
        self.qemu_log = path / "qemu.log"
        self.console_log = path / "console.log"
        self.snapshots = path / "snapshots.qcow2"
        self.login_key = path / "id_ed25519"

    @classmethod
    def named(cls, targets_directory: Path, name: str) -> "MachineFolder":
        return cls(targets_directory.resolve() / OWN_FOLDER / "machines" / name)

    @classmethod
    def of(cls, record: TargetRecord) -> "MachineFolder":
        return cls(Path(record.machine["folder"]))

    @contextlib.contextmanager
    def socket_address(self, name: str) -> Iterator[str]:
        """Gives an address for one of QEMU's sockets, whose full path may exceed the 107 bytes allowed."""
        descriptor = os.open(self.path, os.O_PATH | os.O_DIRECTORY)
        try:
            yield f"/proc/self/fd/{descriptor}/{name}"
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def booting(self) -> Iterator[None]:
        """Shows the target as booting to every workbench. A lock, so it ends if this workbench dies."""
        with (make_private_directory(self.path) / "booting").open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_SH)
            yield

    def is_booting(self) -> bool:
        try:
            with (self.path / "booting").open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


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
    """Returns the target's running QEMU. A pid file alone proves nothing, since pids are reused."""
    pid_file = MachineFolder.of(record).pid_file
    if (pid := _read_pid(pid_file)) and str(pid_file) in _qemu_arguments(pid):
        return Qemu(pid, ours=True)
    image = Path(record.directory or "")
    if (pid := _read_pid(image / layout.PID_FILE)) and _qemu_arguments(pid) and _uses_image(pid, image):
        return Qemu(pid, ours=False)
    return None


async def end_qemu(record: TargetRecord) -> bool:
    """Ends the target's QEMU, which flushes its disks on SIGTERM. Returns False if none was running."""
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
    """Gives QEMU's pidfd. The process is verified after it is opened, so a signal can reach no other."""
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


async def locate(host: Host, record: TargetRecord) -> TargetRecord:
    """Returns `record` with the address at which its guest is now."""
    qemu = find_qemu(record)
    if qemu is None:
        raise stopped(record.name)
    if qemu.ours:
        return record
    directory = Path(record.directory or "")
    leases = host.configuration.dhcp_leases
    leased = layout.read_leases(leases, record.mac, time.time()) if record.mac else []
    hint = "Wait for it to boot, or stop it and use target_start, which needs no bridge."
    try:
        address = leased[0] if leased else await ask_for_address(host, directory, record.release)
    except WorkbenchError as error:
        message = f"{record.name} has no lease in {leases}. {error.message}"
        raise WorkbenchError("target_down", message, hint) from error
    if address is None:
        raise WorkbenchError("target_down", f"{record.name} is on a bridge, and has no address yet.", hint)
    return with_image_keys(replace(record, host=address, port=record.machine.get("bridged_port", SSH_PORT)))


def with_image_keys(record: TargetRecord) -> TargetRecord:
    """Pins the host keys that are in the image's directory now, since its owner may have rebuilt it."""
    host_keys = layout.read_host_keys(Path(record.directory or ""))
    return replace(record, host_keys=host_keys, host_key_policy="image") if host_keys else record


def may_pin_first_key(record: TargetRecord) -> bool:
    """Says whether the person asked for a login and only the guest can answer: our QEMU holds its port."""
    qemu = find_qemu(record) if record.machine.get(PINS_FIRST_KEY) else None
    return bool(qemu and qemu.ours)


def stopped(name: str) -> WorkbenchError:
    hint = f"Start it with target_start, or `qnx-workbench target start {name}`."
    return WorkbenchError("target_down", f"{name} is stopped.", hint)


def _read_pid(path: Path) -> int | None:
    try:
        with path.open("rb") as file:
            return max(int(file.read(20)), 0)
    except (OSError, ValueError):
        return None


def _qemu_arguments(pid: int) -> list[str]:
    """Returns the command line, or nothing unless `pid` is a live QEMU that this user may look into."""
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
