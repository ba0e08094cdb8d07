"""A Linux target, seen through the C scanner or, failing that, a shell."""

import asyncio
import posixpath
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import SystemFacts
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.platforms.linux.log_files import read_log_files
from qnx_workbench.platforms.linux.plain import PlainShell
from qnx_workbench.platforms.linux.scan import read_free_bytes
from qnx_workbench.platforms.linux.scanner import Scanner
from qnx_workbench.platforms.protocol import (
    LogPosition,
    LogReading,
    Pids,
    Platform,
    ProcessFacts,
    ProcessProbe,
)
from qnx_workbench.transport.protocol import Transport

SCANNER_RETRY_S = 120
_LINK_FAILURES = ("target_down", "ssh_failed", "host_key_mismatch", "timeout", "cancelled")
_BOOT_ID = "/proc/sys/kernel/random/boot_id"
_DESCRIBE = (
    "uname -a; uname -m; uname -r; date +%s; grep -c ^processor /proc/cpuinfo; head -n 3 /proc/meminfo; "
    "cat /sys/firmware/devicetree/base/model || cat /sys/class/dmi/id/product_name"
)

T = TypeVar("T")


class LinuxPlatform:
    """Reads the threads, log and facts of one Linux target."""

    def __init__(
        self, transport: Transport, log_directory: str, runner: Callable[[], Awaitable[str]]
    ) -> None:
        self._transport = transport
        self._log_directory = log_directory
        self._runner = runner
        self._choosing = asyncio.Lock()
        self._reader: Scanner | PlainShell | None = None
        self._retry_at = 0.0
        self._boot: str | None = None

    async def describe(self) -> SystemFacts:
        text = (await self._transport.run(["sh", "-c", _DESCRIBE])).text
        uname, machine, release, date, cpus, *_, board = [*text.split("\n"), *[""] * 9][:9]
        total = re.search(r"^MemTotal: +(\d+)", text, re.M)
        return SystemFacts(
            uname=uname,
            machine=machine,
            target_time=int(date) if date.isdecimal() else None,
            release=release,
            board=board.strip("\0 ") or None,
            cpu_count=int(cpus) if cpus.isdecimal() else None,
            free_bytes=read_free_bytes(text),
            total_bytes=int(total[1]) * 1024 if total else None,
        )

    async def sample(self, *, descriptors_of: Pids = ()) -> SystemSample:
        return await self._read(lambda reader: reader.sample(descriptors_of))

    def cpu_load(self, samples: Sequence[SystemSample]) -> float | None:
        if len(samples) < 2 or not (before := samples[-2].cpu_ticks) or not (now := samples[-1].cpu_ticks):
            return None
        # The kernel's count of waiting for I/O may go back a little.
        busy, idle = max(0, now[0] - before[0]), max(0, now[1] - before[1])
        return round(100 * busy / (busy + idle), 1) if busy + idle else None

    async def read_log(self, after: LogPosition | None = None) -> LogReading:
        if self._boot is None:
            self._boot = (await self._read(lambda reader: reader.read_file(_BOOT_ID, 0, 0))).first_line
        boot = self._boot
        return await self._read(lambda reader: read_log_files(reader, self._log_directory, boot, after or {}))

    async def listeners(self, port: int) -> list[str]:
        # A listening socket has the state 0A, and no other end.
        argv = ["grep", "-hs", f":{port:04X} 0*:0000 0A ", "/proc/net/tcp", "/proc/net/tcp6"]
        rows = map(str.split, (await self._transport.run(argv)).text.splitlines())
        return [f"socket:[{row[9]}]" for row in rows if row[3:4] == ["0A"]]

    async def aclose(self) -> None:
        if self._reader:
            await self._reader.aclose()

    async def _read(self, read: Callable[[Scanner | PlainShell], Awaitable[T]]) -> T:
        """Reads with the scanner. One that dies is started once more, and then gives way to the shell."""
        for attempt in range(2):
            reader = await self._choose_reader()
            try:
                return await read(reader)
            except WorkbenchError as error:
                if error.code != "runner_failed":
                    raise
                await reader.aclose()
                if attempt:
                    self._fall_back(error)
        return await read(await self._choose_reader())

    async def _choose_reader(self) -> Scanner | PlainShell:
        async with self._choosing:
            if isinstance(self._reader, Scanner) or (self._reader and time.monotonic() < self._retry_at):
                return self._reader
            try:
                self._reader = Scanner(self._transport, await self._runner())
            except WorkbenchError as error:
                if error.code in _LINK_FAILURES:
                    raise
                return self._fall_back(error)
            return self._reader

    def _fall_back(self, error: WorkbenchError) -> PlainShell:
        self._reader = PlainShell(self._transport, f"{error.message} {error.hint}")
        self._retry_at = time.monotonic() + SCANNER_RETRY_S
        return self._reader


# USER_HZ is 100 on both of our architectures.
_NS_PER_TICK = 10_000_000

# A thread's id has a /proc entry too, but is no process.
_PROBE_FUNCTIONS = """
look() {
  state=gone born=
  program=$(readlink "/proc/$pid/exe" 2>/dev/null); program=${program% (deleted)}
  grep -q "^Tgid:[^0-9]*$pid\\$" "/proc/$pid/status" 2>/dev/null || return 0
  fields=$(cat "/proc/$pid/stat" 2>/dev/null) || return 0
  set -- ${fields##*) }
  born=${20}
  case $1 in Z|X) state=exiting;; *) state=running;; esac
}
details() {
  printf '%s\\0' "$(cat "/proc/$pid/status")" "$(grep ^btime /proc/stat)"
  printf '%s\\0' "$(tr '\\0' ' ' < "/proc/$pid/cmdline")"
}
"""


def _read_process_facts(born: str, fields: Sequence[str]) -> ProcessFacts:
    status, boot, arguments = fields

    def number(label: str, text: str) -> int | None:
        found = re.search(rf"^{label}\s+([0-9]+)", text, re.M)
        return int(found[1]) if found else None

    booted_at = number("btime", boot)
    return ProcessFacts(
        name=status.partition("\n")[0].removeprefix("Name:").strip(),
        args=arguments.strip() or None,
        ppid=number("PPid:", status),
        uid=number("Uid:", status),
        start_ns=booted_at * 10**9 + int(born) * _NS_PER_TICK if booted_at and born.isdecimal() else None,
    )


PROBE = ProcessProbe(functions=_PROBE_FUNCTIONS, read=_read_process_facts)


async def find_core_folders(transport: Transport, system: Platform) -> tuple[str, ...]:
    """Reads core_pattern. With a relative one a core lands in its program's folder, most often the home."""
    pattern = (await transport.run(["cat", "/proc/sys/kernel/core_pattern"])).text.strip()
    return (posixpath.dirname(pattern),) if pattern.startswith("/") else ("~",)
