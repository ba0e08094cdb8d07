"""A QNX target, seen through its stock pidin and slog2info. native/birth helps to tell processes apart."""

import asyncio
import re
import secrets
import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from qnx_workbench.host.commands import CommandResult
from qnx_workbench.model.errors import ErrorCode, WorkbenchError
from qnx_workbench.model.logs import LogMark
from qnx_workbench.model.targets import NOT_ROOT, SystemFacts, suggest_sudo
from qnx_workbench.model.threads import Descriptor, Process, SystemSample, Thread
from qnx_workbench.platforms.protocol import LogPosition, LogReading, Pids, ProcessFacts, ProcessProbe
from qnx_workbench.platforms.qnx.netstat import read_listeners
from qnx_workbench.platforms.qnx.pidin.columns import Columns, Row
from qnx_workbench.platforms.qnx.pidin.listings import read_listings
from qnx_workbench.platforms.qnx.pidin.load import cpu_load
from qnx_workbench.platforms.qnx.pidin.rows import read_duration, read_facts, read_process, read_thread
from qnx_workbench.platforms.slog2 import parsing as slog2
from qnx_workbench.platforms.slog2.rings import LogDump, find_news
from qnx_workbench.transport.protocol import Transport
from qnx_workbench.transport.qnx_path import EXTEND_PATH

MAX_OUTPUT_BYTES = 32 << 20
COMMAND_TIMEOUT_S = 20
DESCRIPTORS_TIMEOUT_S = 5
DESCRIPTORS_RETRY_S = 300
MEMORY_PERIOD_S = 2.5
_CPU_WINDOW = 5


class _Format(NamedTuple):
    text: str
    headings: tuple[str, ...]

    def rows(self, text: str) -> list[Row]:
        return list(filter(None, map(Columns(self.headings, "|").split, text.split("\n"))))


# Best first. Our own widths keep names and mutex owners whole, but only the second of each has been
# seen to run on QNX 8.0. The third is pidin's documented default, for older releases.
THREAD_FORMATS = (
    _Format("%10a|%5b|%p|%J|%80B|%100h", ("pid", "tid", "prio", "STATE", "Blocked", "thread name")),
    _Format("%a|%b|%n|%p|%J|%B|%h", ("pid", "tid", "name", "prio", "STATE", "Blocked", "thread name")),
    _Format("%a|%b|%N|%p|%J|%B", ("pid", "tid", "name", "prio", "STATE", "Blocked")),
)
PROCESS_FORMATS = (
    _Format("%10a|%10e|%U|%c|%d|%256n|%A", ("pid", "ppid", "uid", "code", "data", "name", "Arguments")),
    _Format("%a|%e|%U|%c|%d|%N|%n|%A", ("pid", "ppid", "uid", "code", "data", "name", "name", "Arguments")),
    _Format("%a|%N|%A", ("pid", "name", "Arguments")),
)
CPU_FORMAT = _Format("%a|%b|%z", ("pid", "tid", "sutime"))
_LOG_FORMS = (("-f -s -t", slog2.LIVE), ("", slog2.Layout("code")))


class QnxPlatform:
    """Reads the threads, log and facts of one QNX target, with nothing installed on it."""

    def __init__(self, transport: Transport, name: str, uid: int) -> None:
        self._transport = transport
        self._to_see_more = suggest_sudo(name) if uid else None
        self._link = secrets.token_hex(8)
        self._sampling = asyncio.Lock()
        self._formats: tuple[_Format, _Format] | None = None
        self._has_cpu_times = True
        self._log_form = 0
        self._known_rows: dict[str, Thread] = {}
        self._cpu_history: deque[tuple[float, dict[tuple[int, int], float]]] = deque(maxlen=_CPU_WINDOW)
        self._descriptors_after = 0.0
        self._memory_due = 0.0
        self._free_bytes: int | None = None

    async def describe(self) -> SystemFacts:
        dumper_check = "test -e /proc/dumper && echo yes"
        listings = ("pidin -p dumper -F %A", *(["pidin -p 1 -F %a"] if self._to_see_more else []))
        result = await self._run("uname -a", "date +%s", "pidin info", dumper_check, *listings)
        uname, date, info, has_dumper, dumper, procnto = self._sections(result, 6)
        uname = uname.strip()
        facts = read_facts(f"{uname}\n{info}") or SystemFacts(uname="", machine="")
        arguments = next((line.strip() for line in dumper.split("\n") if "dumper" in line), None)
        running = bool(has_dumper.strip() or arguments)
        # A login that is not shown procnto is not shown dumper either.
        is_known = running or not self._to_see_more or "1" in procnto.split()
        sequential = any(word.startswith(("-n", "-N")) for word in (arguments or "").split())
        return replace(
            facts,
            uname=uname,
            machine=uname.rpartition(" ")[2],
            target_time=int(date) if date.strip().isdecimal() else None,
            dumper_running=running if is_known else None,
            dumper_args=arguments,
            core_naming=("sequential" if sequential else "fixed") if arguments else None,
        )

    async def sample(self, *, descriptors_of: Pids = ()) -> SystemSample:
        async with self._sampling:
            if self._formats is None:
                self._formats = await self._choose(THREAD_FORMATS), await self._choose(PROCESS_FORMATS)
            formats = (*self._formats, *([CPU_FORMAT] if self._has_cpu_times else []))
            asks_memory = time.monotonic() >= self._memory_due
            listings = (f"pidin -F '{form.text}'" for form in formats)
            result = await self._run("pidin info" if asks_memory else ":", *listings)
            taken_at = time.time()
            info, thread_text, process_text, cpu_text = self._sections(result, 4)
            if asks_memory:
                facts = read_facts(info)
                self._free_bytes = facts.free_bytes if facts else None
                self._memory_due = time.monotonic() + MEMORY_PERIOD_S
            # Arguments may hold a newline and then anything; the real row comes first, in order of pid.
            rows = reversed(self._formats[1].rows(process_text))
            processes = {int(row["pid"]): read_process(row, int(row["pid"])) for row in rows}
            threads = self._read_threads(thread_text, self._formats[0], processes)
            if not threads:
                raise _no_listing(result)
            threads = self._add_cpu_shares(threads, cpu_text)
        unseen = [f"{NOT_ROOT['qnx']} {self._to_see_more}"] if self._to_see_more else []
        if result.truncated:
            unseen.append(f"pidin printed more than {MAX_OUTPUT_BYTES >> 20} MiB; the rest was not read.")
        if descriptors_of:
            descriptors = await self._read_descriptors(descriptors_of)
            if descriptors is None:
                unseen.append("Descriptors: `pidin fds` did not answer.")
            for pid in (descriptors or {}).keys() & processes.keys():
                processes[pid] = replace(processes[pid], descriptors=tuple((descriptors or {})[pid]))
        # A process that ended between the two listings has no threads.
        listed = tuple(processes[pid] for pid in dict.fromkeys(thread.pid for thread in threads))
        return SystemSample(
            taken_at=taken_at,
            threads=tuple(threads),
            processes=listed,
            unseen=tuple(unseen),
            to_see_more=self._to_see_more,
            free_bytes=self._free_bytes,
        )

    def cpu_load(self, samples: Sequence[SystemSample]) -> float | None:
        return cpu_load(samples)

    async def read_log(self, after: LogPosition | None = None) -> LogReading:
        for form in range(self._log_form, len(_LOG_FORMS)):
            flags, layout = _LOG_FORMS[form]
            result = await self._run(f"date +%s; slog2info {flags}")
            date, _, output = result.stdout.partition(b"\n")
            if result.ok or layout.count(output[:65536].decode(errors="replace").split("\n")):
                break
        else:
            code: ErrorCode = "tool_missing" if result.exit_code == 127 else "remote_failed"
            message = f"slog2info failed on the target: {result.complaint}"
            hint = "Check that slogger2 runs and that the image has slog2info in /proc/boot or /system/bin."
            raise WorkbenchError(code, message, hint)
        if output:
            self._log_form = form
        target_time = float(date) if date.strip().isdigit() else 0.0
        if result.truncated:
            output = output[: output.rfind(b"\n") + 1]
        offset = target_time - time.time()
        news = await find_news(LogDump(output, layout, self._link, target_time, offset), after or {})
        if result.truncated and news.entries:
            text = f"slog2info printed more than {MAX_OUTPUT_BYTES >> 20} MiB; the rest was not read."
            news = replace(news, marks=(*news.marks, LogMark(mark="gap", text=text)))
        return replace(news, truncated=result.truncated)

    async def listeners(self, port: int) -> list[str]:
        result = await self._run("netstat -an")
        if not (result.ok or "Proto" in result.text):
            code: ErrorCode = "tool_missing" if result.exit_code == 127 else "remote_failed"
            hint = "Add netstat to the image, or await the service's `output` in place of its `port`."
            raise WorkbenchError(code, f"netstat cannot list the target's ports: {result.complaint}", hint)
        return read_listeners(result.text, port)

    async def aclose(self) -> None:
        """Does nothing, since nothing stays running on the target."""

    async def _run(self, *commands: str, timeout_s: float = COMMAND_TIMEOUT_S) -> CommandResult:
        """Runs the commands on one channel, with a marker line between their outputs."""
        script = f"; echo; echo {self._link}; ".join(commands)
        argv = ["sh", "-c", f"{EXTEND_PATH}; {script}"]
        return await self._transport.run(argv, timeout_s=timeout_s, max_output=MAX_OUTPUT_BYTES)

    def _sections(self, result: CommandResult, count: int) -> list[str]:
        # The shell's own arguments, which pidin lists, hold the marker too, but not as a whole line.
        return [*result.text.split(f"\n{self._link}\n"), *[""] * count][:count]

    async def _choose(self, formats: tuple[_Format, ...]) -> _Format:
        for form in formats:
            result = await self._run(f"pidin -F '{form.text}'")
            header, _, rest = result.text.partition("\n")
            fits = header.count("|") == len(form.headings) - 1 and header.split("|")[0].strip() == "pid"
            if fits and form.rows(rest):
                return form
        raise _no_listing(result)

    def _read_threads(self, text: str, form: _Format, processes: dict[int, Process]) -> list[Thread]:
        columns = Columns(form.headings, "|")
        rows: dict[str, Thread] = {}
        for line in text.split("\n"):
            thread = self._known_rows.get(line)
            if thread is None or thread.pid not in processes or thread.name != processes[thread.pid].name:
                if not (row := columns.split(line)):
                    continue
                pid = int(row["pid"])
                if pid not in processes:
                    # The shell runs one pidin after the other, so the first is never in the second's list.
                    ours = row["STATE"] in ("REPLY", "RUNNING") and row["Blocked"] == "1"
                    if ours and processes and "name" not in row:
                        continue
                    processes[pid] = read_process(row, pid)
                thread = read_thread(row, pid, int(row["tid"]), processes[pid].name)
            rows[line] = thread
        self._known_rows = rows
        return sorted(rows.values(), key=lambda thread: (thread.pid, thread.tid))

    def _add_cpu_shares(self, threads: list[Thread], text: str) -> list[Thread]:
        times = {
            (int(row["pid"]), int(row["tid"])): seconds
            for row in CPU_FORMAT.rows(text)
            if (seconds := read_duration(row["sutime"])) is not None
        }
        self._has_cpu_times = bool(times)
        if not times:
            return threads
        now = time.monotonic()
        measured = []
        for thread in threads:
            key, share = (thread.pid, thread.tid), None
            used = times.get(key)
            if used is not None and self._cpu_history:
                # Past a minute pidin prints whole seconds, which need a longer look.
                then, earlier = self._cpu_history[0 if used >= 60 else -1]
                if key in earlier and used >= earlier[key]:
                    share = min(100.0, round(100 * (used - earlier[key]) / (now - then), 1))
            measured.append(replace(thread, cpu_time_s=used, cpu_percent=share))
        self._cpu_history.append((now, times))
        return measured

    async def _read_descriptors(self, pids: Pids) -> dict[int, list[Descriptor]] | None:
        # pidin may ask a descriptor's server about it, and a hung server would collect a pidin each time.
        if time.monotonic() < self._descriptors_after:
            return None
        commands = ["pidin fds"] if isinstance(pids, str) else [f"pidin -p {int(pid)} fds" for pid in pids]
        try:
            result = await self._run("; ".join(commands), timeout_s=DESCRIPTORS_TIMEOUT_S)
        except WorkbenchError as error:
            if error.code != "timeout":
                raise
            self._descriptors_after = time.monotonic() + DESCRIPTORS_RETRY_S
            return None
        listings = read_listings(result.text.split("\n")).found
        found = {pid: fds for listing in listings for pid, fds in listing.descriptors.items()}
        return found if listings else None


def _no_listing(result: CommandResult) -> WorkbenchError:
    hint = "Check that the image has pidin in /proc/boot or /system/bin, and run it there by hand."
    if result.exit_code == 127:
        return WorkbenchError("tool_missing", "The target has no pidin.", hint)
    return WorkbenchError("remote_failed", f"pidin listed no threads: {result.complaint}", hint)


# exefile ends with a NUL or a blank, and reads `(Zombie)` for a zombie. The helper prints the start time in
# nanoseconds, then flags. Without it there is pidin's %t, which is coarse and unconfirmed on 8.0, so the
# arguments count as well.
# Stock images let only root read exefile, which leaves pidin's path. That lacks its first slash, loses its
# start when it fills the column, and is as it was typed after a relative start.
_PROBE_FUNCTIONS = """
listed_path() {
  width=256
  listed=$(pidin -p "$pid" -F '%a|%256n' 2>/dev/null | grep "^ *$pid|") ||
    { width=80; listed=$(pidin -p "$pid" -F '%a|%n' 2>/dev/null | grep "^ *$pid|"); }
  listed=${listed#*"|"}; listed=${listed%"${listed##*[! ]}"}
  program=$listed
  case $listed in /*|.*) ;; *) [ ! -f "/$listed" ] || program=/$listed;; esac
  [ "${#listed}" -lt "$width" ] || program=
}
look() {
  state=gone born= flags= listed=
  program=$(cat "/proc/$pid/exefile" 2>/dev/null); program=${program%% }
  [ -n "$program" ] || listed_path
  if [ -n "$helper" ] && said=$("$helper" "$pid" 2>/dev/null); then
    born=${said%% *} flags=${said#* }
  else
    born=$(pidin -p "$pid" -F '%a|%A' 2>/dev/null | grep "^ *$pid|") || [ -d "/proc/$pid" ] || return 0
    born="$born|$(pidin -p "$pid" -F %t 2>/dev/null)"
  fi
  case "$flags $program" in exiting*|*" (Zombie)") state=exiting;; *) state=running;; esac
}
details() {
  printf '%s\\0' "$flags" "$listed" "$(pidin -p "$pid" -F '%a|%e|%U|%c|%d|%N|%n|%A' | grep "^ *$pid|")"
}
"""
_IS_CRITICAL = {"critical": True, "ordinary": False}


def _read_process_facts(born: str, fields: Sequence[str]) -> ProcessFacts:
    flags, listed, row = fields
    cells = [cell.strip() for cell in row.split("|", 7)]
    _pid, ppid, uid, _code, _data, name, _path, arguments = (*cells, *[""] * 8)[:8]
    # `tmp/app` may have been typed so in another folder, and then the arguments begin with it too.
    is_relative = not listed.startswith("/") and (
        listed.startswith(".") or f"{arguments} ".startswith(f"{listed} ")
    )
    return ProcessFacts(
        path_is="exact" if not listed else "relative" if is_relative else "listed",
        name=name,
        args=arguments or None,
        ppid=int(ppid) if ppid.isdecimal() else None,
        uid=int(uid) if uid.isdecimal() else None,
        start_ns=int(born) if re.fullmatch("[0-9]+", born) else None,
        critical=name.startswith("procnto") or _IS_CRITICAL.get(flags.rpartition(" ")[2]),
    )


PROBE = ProcessProbe(functions=_PROBE_FUNCTIONS, read=_read_process_facts, uses_helper=True)
