"""Reads the listings of the C scanner. native/runner/scan/scan_linux.h describes them."""

import re
from dataclasses import replace
from functools import lru_cache
from string import digits

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.threads import Awaited, Descriptor, Process, SystemSample, Thread, WaitsFor
from qnx_workbench.platforms.linux.signals import signal_name

SCAN_VERSIONS = ("1", "2")
# Faults and the like come from the process or its children, and glibc keeps 32 and 33 for itself.
_OWN_SIGNALS = {
    f"SIG{name}" for name in ("ILL", "TRAP", "ABRT", "BUS", "FPE", "SEGV", "PIPE", "CHLD", "SYS", 32, 33)
}
_TIMED = {"1": True, "0": False}
_ESCAPE = re.compile(r"\\(.)")
_CPU_LINE = re.compile(r"cpu((?: +\d+){8})", re.A)
_MEMORY_LINE = re.compile(r"^Mem(\w+): +(\d+) kB", re.M | re.A)
_ESCAPED = {"t": "\t", "n": "\n"}


def parse_scan(output: bytes) -> SystemSample:
    """Returns one sample from the output of `scan_processes`."""
    return ThreadTable().apply(output)


class ThreadTable:
    """The scanner's view, kept up to date from its changes. A thread that did not change stays one object."""

    def __init__(self) -> None:
        self._processes: dict[int, Process] = {}
        self._threads: dict[int, dict[int, Thread]] = {}
        self._interruptions: dict[int, tuple[tuple[str, ...], bool]] = {}
        self._scanned_at = 0.0
        self._taken_at: float | None = None
        self._busy: set[tuple[int, int]] = set()
        self._system = ("", "")

    def apply(self, output: bytes, taken_at: float | None = None) -> SystemSample:
        """Returns the sample after a listing. Its times are the target's, unless `taken_at` is given."""
        self._taken_at = taken_at
        since, was_busy, self._busy = self._scanned_at, self._busy, set()
        descriptors: dict[int, tuple[Descriptor, ...]] = {}
        foreign = 0
        # What follows the last newline was cut short.
        for line in output.decode(errors="replace").split("\n")[:-1]:
            fields = line.split("\t")
            if "\\" in line:
                fields = [
                    _ESCAPE.sub(lambda found: _ESCAPED.get(found[1], found[1]), text) for text in fields
                ]
            try:
                if fields[0] == "D":
                    pairs = zip(fields[2::2], fields[3::2], strict=True)
                    descriptors[int(fields[1])] = tuple(
                        Descriptor(fd=int(fd.rstrip("rw")), path=path, access=fd.lstrip(digits) or None)
                        for fd, path in pairs
                    )
                elif fields[0] == "end":
                    foreign = int(fields[1])
                else:
                    self._apply_line(fields, since)
            except (ValueError, LookupError) as error:
                message = f"The scanner wrote a line that cannot be read: {line[:200]!r}"
                raise WorkbenchError("runner_failed", message, "Try again.") from error
        for pid, tid in was_busy - self._busy:
            if thread := self._threads.get(pid, {}).get(tid):
                self._threads[pid][tid] = replace(thread, cpu_percent=0.0)
        return self._sample(descriptors, foreign)

    @property
    def _now(self) -> float:
        return self._scanned_at if self._taken_at is None else self._taken_at

    def _apply_line(self, fields: list[str], since: float) -> None:
        match fields:
            case ["T", *rest]:
                self._set_thread(rest, since)
            case ["P", *rest]:
                self._set_process(rest)
            case ["W", pid, caught, timer]:
                mask = int(caught, 16)
                names = (signal_name(bit + 1) for bit in range(64) if mask >> bit & 1)
                outside = tuple(name for name in names if name not in _OWN_SIGNALS)
                self._interruptions[int(pid)] = outside, timer == "1"
            case ["S", stat, meminfo]:
                self._system = stat, meminfo
            case ["t", pid, tid]:
                self._threads[int(pid)].pop(int(tid), None)
            case ["p", pid]:
                del self._processes[int(pid)], self._threads[int(pid)]
                self._interruptions.pop(int(pid), None)
            case ["scan", version, at] if version in SCAN_VERSIONS:
                self._scanned_at = float(at)
            case _:
                raise ValueError(fields[0])

    def _set_process(self, fields: list[str]) -> None:
        pid, ppid, uid, code_bytes, data_bytes = map(int, fields[:5])
        short_name, path, arguments, *marks = fields[5:]
        # The kernel keeps 15 characters of the name, and a main thread may rename itself.
        file_name = path.removesuffix(" (deleted)").rpartition("/")[2]
        name = file_name if file_name.startswith(short_name) and len(short_name) == 15 else short_name
        self._processes[pid] = Process(
            pid=pid,
            ppid=ppid,
            uid=uid if uid >= 0 else None,
            name=name,
            path=path or None,
            args=arguments,
            code_bytes=code_bytes,
            data_bytes=data_bytes,
            is_sanitized="shadow" in marks or None,
        )
        threads = self._threads.setdefault(pid, {})
        if threads and next(iter(threads.values())).name != name:
            self._threads[pid] = {tid: replace(thread, name=name) for tid, thread in threads.items()}

    def _set_thread(self, fields: list[str], since: float) -> None:
        pid, tid = int(fields[0]), int(fields[1])
        state, priority, policy, cpu_ns, blocks, owner_pid, owner_tid, timed, blocked_on, name = fields[2:12]
        awaits, seconds_left = fields[12:] or ("", "-1")
        process, threads = self._processes[pid], self._threads[pid]
        before, cpu_time_s, share = threads.get(tid), int(cpu_ns) / 1e9, 0.0
        if since and self._scanned_at > since:
            used = cpu_time_s - ((before.cpu_time_s or 0) if before else 0)
            share = min(100.0, max(0.0, round(100 * used / (self._scanned_at - since), 1)))
        if share:
            self._busy.add((pid, tid))
        has_sent = owner_pid != "0" and owner_tid == "0"
        out_of_order = before is None and bool(threads) and tid < next(reversed(threads))
        threads[tid] = Thread(
            pid=pid,
            tid=tid,
            name=process.name,
            # An unnamed thread has its process's name.
            thread_name=None if name == process.name[:15] else name,
            priority=int(priority),
            policy=policy,
            state=state,
            blocked_on=owner_pid if has_sent else blocked_on or None,
            waits_for=WaitsFor(int(owner_pid), int(owner_tid) or None) if owner_pid != "0" else None,
            message=blocked_on if has_sent else None,
            cpu_percent=share,
            cpu_time_s=cpu_time_s,
            times_blocked=None if blocks == "-1" else int(blocks),
            # Version 1 wrote 0 where it did not know.
            timed=_TIMED.get(timed) if fields[12:] else timed == "1" or None,
            ends_by=None if seconds_left[0] == "-" else self._now + float(seconds_left),
            awaited=_read_awaited(awaits) if awaits else None,
        )
        if out_of_order:
            self._threads[pid] = dict(sorted(threads.items()))

    def _sample(self, descriptors: dict[int, tuple[Descriptor, ...]], foreign: int) -> SystemSample:
        threads: list[Thread] = []
        processes = []
        for pid, process in sorted(self._processes.items()):
            if self._threads[pid]:
                threads += self._threads[pid].values()
                if pid in self._interruptions:
                    signals, timer = self._interruptions[pid]
                    process = replace(process, handled_signals=signals, may_have_timer=timer)
                processes.append(
                    replace(process, descriptors=descriptors[pid]) if pid in descriptors else process
                )
        unseen = (describe_foreign(foreign),) if foreign else ()
        return SystemSample(
            taken_at=self._now,
            threads=tuple(threads),
            processes=tuple(processes),
            unseen=unseen,
            cpu_ticks=read_cpu_ticks(self._system[0]),
            free_bytes=read_free_bytes(self._system[1]),
        )


@lru_cache(maxsize=256)
def _read_awaited(text: str) -> Awaited:
    match text.split():
        case ["memory" | "inherited_memory" as kind]:
            return Awaited(kind)
        case ["child" | "file_lock" as kind, pid]:
            return Awaited(kind, pid=int(pid) or None)
        case ["ends", *ends]:
            return Awaited("ends", ends=tuple(ends))
    raise ValueError(text)


def read_cpu_ticks(stat: str) -> tuple[int, int] | None:
    """Returns the busy and the idle ticks in /proc/stat. Those of guests are already among the user's."""
    if not (found := _CPU_LINE.match(stat)):
        return None
    user, nice, system, idle, iowait, irq, softirq, steal = map(int, found[1].split())
    return user + nice + system + irq + softirq + steal, idle + iowait


def read_free_bytes(meminfo: str) -> int | None:
    """Returns the memory that programs can still have, by /proc/meminfo. That includes most of the cache."""
    sizes = dict(_MEMORY_LINE.findall(meminfo))
    free = sizes.get("Available", sizes.get("Free"))
    return int(free) * 1024 if free else None


def describe_foreign(count: int) -> str:
    return f"Other users' processes ({count}), which only root can look into."
