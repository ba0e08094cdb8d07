"""Threads and log files through a shell alone, for a target that no runner can be built for."""

import re
import time
from dataclasses import replace

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.threads import Descriptor, Process, SystemSample, Thread
from qnx_workbench.platforms.linux.log_files import FileList, FilePart, split_file_part
from qnx_workbench.platforms.linux.scan import describe_foreign, read_cpu_ticks, read_free_bytes
from qnx_workbench.platforms.protocol import Pids
from qnx_workbench.transport.protocol import Transport

MAX_OUTPUT_BYTES = 32 << 20
_TICKS_PER_SECOND = 100
_KERNEL_THREAD = 0x00200000
# Fields of a stat file, counted from the state.
_PPID, _FLAGS, _UTIME, _STIME, _PRIORITY, _CODE_START, _CODE_END, _POLICY = 1, 6, 11, 12, 15, 23, 24, 38

_LETTERS = {"R": "RUNNING", "T": "STOPPED", "t": "STOPPED", "Z": "DEAD", "X": "DEAD"}
# Kernel function names vary between releases, so only these stems are trusted.
_PLACES = {"futex": "FUTEX", "nanosleep": "NANOSLEEP", "sigtimedwait": "SIGWAITINFO", "poll": "RECEIVE"}
_POLICIES = {"1": "FIFO", "2": "RR"}

# Arguments come last, since they may hold anything.
_LIST_THREADS = (
    'echo "$$ $(id -u)"; cd /proc || exit; '
    'for pid in $1; do echo "==> $pid/fd <=="; ls -l $pid/fd; echo; done; '
    "exec head -c 2048 stat meminfo [0-9]*/task/*/stat [0-9]*/task/*/wchan [0-9]*/status [0-9]*/cmdline"
)
_LIST_FILES = 'date +%s; cd "$1" && stat -c "%s %Y %i/%n" *'
_READ_FILE = 'head -c 80 "$1" | head -n 1; printf "\\0"; tail -c "+$2" "$1" | head -c "$3"'
_FILE_HEADING = re.compile(r"\n==> (\d+/[\w/]+|stat|meminfo) <==\n")


class PlainShell:
    """Reads threads and logs with shell commands, where our scanner cannot run."""

    def __init__(self, transport: Transport, reason: str) -> None:
        self._transport = transport
        self._unseen = f"What threads wait for, since the scanner cannot run on this target: {reason}"
        self._cpu_times: dict[int, float] = {}
        self._sampled_at = 0.0

    async def sample(self, descriptors_of: Pids) -> SystemSample:
        pids = "[0-9]*" if isinstance(descriptors_of, str) else " ".join(map(str, descriptors_of))
        output = (await self._run(_LIST_THREADS, pids)).decode(errors="replace")
        first, *parts = _FILE_HEADING.split(output)
        if not parts or len(first.split()) < 2:
            raise WorkbenchError("remote_failed", "Cannot read /proc on the target.", "Mount proc there.")
        own_pid, own_uid = first.split()[-2:]
        files = dict(reversed(list(zip(parts[::2], parts[1::2], strict=True))))
        processes: dict[int, Process] = {}
        threads, foreign = [], set()
        for pid, tid, name, fields in _read_stats(files):
            process = processes.get(pid) or _read_process(pid, name, fields, files)
            if own_uid not in ("0", str(process.uid)):
                foreign.add(pid)
            elif str(pid) != own_pid:
                processes[pid] = process
                threads.append(_read_thread(process, tid, name, fields, files))
        return SystemSample(
            taken_at=time.time(),
            threads=self._add_cpu_shares(threads),
            processes=tuple(processes.values()),
            unseen=(self._unseen, *([describe_foreign(len(foreign))] if foreign else [])),
            cpu_ticks=read_cpu_ticks(files.get("stat", "")),
            free_bytes=read_free_bytes(files.get("meminfo", "")),
        )

    async def list_files(self, directory: str) -> FileList:
        now, *lines = (await self._run(_LIST_FILES, directory)).decode(errors="replace").split("\n")
        stamps = {name: stamp for stamp, _, name in (line.partition("/") for line in lines)}
        return FileList(float(now) if now.isdecimal() else 0.0, stamps)

    async def read_file(self, path: str, offset: int, limit: int) -> FilePart:
        return split_file_part(await self._run(_READ_FILE, path, str(offset + 1), str(limit)))

    async def aclose(self) -> None:
        """Does nothing, since nothing stays running on the target."""

    async def _run(self, script: str, *arguments: str) -> bytes:
        argv = ["sh", "-c", script, "sh", *arguments]
        return (await self._transport.run(argv, max_output=MAX_OUTPUT_BYTES)).stdout

    def _add_cpu_shares(self, threads: list[Thread]) -> tuple[Thread, ...]:
        now, then, earlier = time.monotonic(), self._sampled_at, self._cpu_times
        self._sampled_at, self._cpu_times = now, {thread.tid: thread.cpu_time_s or 0 for thread in threads}
        shares = {
            tid: min(100.0, max(0.0, round(100 * (used - earlier[tid]) / (now - then), 1)))
            for tid, used in self._cpu_times.items()
            if tid in earlier
        }
        return tuple(replace(thread, cpu_percent=shares.get(thread.tid)) for thread in threads)


def _read_stats(files: dict[str, str]) -> list[tuple[int, int, str, list[str]]]:
    """Returns the pid, tid, name and other fields of each thread outside the kernel, in order."""
    stats = []
    for path, text in files.items():
        name, _, rest = text.partition("(")[2].rpartition(")")
        fields = rest.split()
        found = re.fullmatch(r"(\d+)/task/(\d+)/stat", path)
        if found and len(fields) > _POLICY and not int(fields[_FLAGS]) & _KERNEL_THREAD:
            stats.append((int(found[1]), int(found[2]), name, fields))
    return sorted(stats)


def _read_process(pid: int, name: str, fields: list[str], files: dict[str, str]) -> Process:
    status = dict(re.findall(r"^(Uid|VmRSS|RssFile|VmSwap):\s+(\d+)", files.get(f"{pid}/status", ""), re.M))
    arguments = files.get(f"{pid}/cmdline", "").rstrip("\0").split("\0")
    links = re.findall(r" (\d+) -> (.*)", files.get(f"{pid}/fd", ""))
    resident, of_files, swapped = (int(status.get(label, 0)) for label in ("VmRSS", "RssFile", "VmSwap"))
    return Process(
        pid=pid,
        ppid=int(fields[_PPID]),
        uid=int(status["Uid"]) if "Uid" in status else None,
        name=name,
        path=arguments[0] or None,
        args=" ".join(arguments),
        code_bytes=int(fields[_CODE_END]) - int(fields[_CODE_START]),
        data_bytes=(resident - of_files + swapped) * 1024,
        descriptors=tuple(Descriptor(fd=int(fd), path=path) for fd, path in links) or None,
    )


def _read_thread(process: Process, tid: int, name: str, fields: list[str], files: dict[str, str]) -> Thread:
    place = files.get(f"{process.pid}/task/{tid}/wchan", "")
    sleeping = next((state for stem, state in _PLACES.items() if stem in place), "BLOCKED")
    return Thread(
        pid=process.pid,
        tid=tid,
        name=process.name,
        thread_name=None if name == process.name else name,
        priority=max(0, -1 - int(fields[_PRIORITY])),
        policy=_POLICIES.get(fields[_POLICY], "OTHER"),
        state=_LETTERS.get(fields[0], sleeping),
        blocked_on=None,
        cpu_time_s=(int(fields[_UTIME]) + int(fields[_STIME])) / _TICKS_PER_SECOND,
    )
