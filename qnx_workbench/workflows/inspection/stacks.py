"""Dumps live processes on the target, reads their stacks on the host, and finds where each thread waits."""

import asyncio
import contextlib
import math
import posixpath
import re
import secrets
import tempfile
import time
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path

from qnx_workbench.crashes.analyser import CrashAnalyser
from qnx_workbench.crashes.examination import Detail
from qnx_workbench.crashes.provenance import is_same_path
from qnx_workbench.debugger.phases import describe_phase, innermost_own, phase_of, place_of, split_at_handler
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.crashes import Frame, ThreadStack
from qnx_workbench.model.diagnosis import ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import RunRecord
from qnx_workbench.model.threads import Process, SystemSample
from qnx_workbench.runs.endings import STOP_FOR_DEADLOCK
from qnx_workbench.runs.live import STACKS_TIMEOUT_S, Run
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.runner.frames import RunnerFrame, read_frame
from qnx_workbench.targets.target import Target
from qnx_workbench.waits.describe import Place
from qnx_workbench.waits.graph import Key
from qnx_workbench.workflows.crashes.fetching import fetch_core
from qnx_workbench.workflows.inspection.processes import with_descendants

MAX_DUMP_BYTES = 512 * 1024 * 1024
MAX_PROCESSES = 8
DUMPING_SIGNAL = "SIGABRT"
DUMPING_GRACE_S = 10
MAX_NAME_CHARACTERS = 60
MAX_REMEMBERED_PAUSES = 32
TIDY_S = 5
_MAY_NOT_DUMP = (
    "Run the program with deploy_and_run, or use a login that may debug it (root, or sudo). "
    "Detach any debugger from it first."
)
_NEEDED = (
    "The stacks of {}: dumper needs it to write a core, so a pause could hang the target. "
    "The states of its threads show what they wait for."
)
_DEBUGGED = "The stacks of {}: the debugger has it, and shows them when it is paused."
_UNPAUSED = (
    "The locals, and maybe outer frames, of thread {}, which was not paused: that would cut its transfer "
    "short, or a resource manager holds it."
)
_STEPS = {
    "tool_missing": "Install gdb (apt install gdb gdb-multiarch), and try again.",
    "core_too_large": "Run the program with less data.",
    "copy_failed": "Check the link and the free space on both sides, and try again.",
}
_INNERMOST_ARGUMENTS = re.compile(r"<[^<>]*>|(?<!operator)\((?!anonymous )[^()]*\)")


@dataclass(frozen=True, slots=True)
class ProcessDump:
    pid: int
    remote_path: str
    record: RunRecord | None
    """The run whose binary it is, if it is one of ours."""


@dataclass
class Dumps:
    taken: list[ProcessDump] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """Whose stacks could not be taken, and why."""
    unpaused: set[int] = field(default_factory=set)
    """The Linux threads that were left asleep, and so gave only two of their registers."""

    def __add__(self, other: "Dumps") -> "Dumps":
        return Dumps(self.taken + other.taken, self.missing + other.missing, self.unpaused | other.unpaused)


@dataclass
class _Pause:
    target: str
    pids: Sequence[int]
    until: float = math.inf


async def dump_and_stop(
    target: Target,
    main: Run,
    services: Sequence[Run],
    reason: str,
    before_stop: Callable[[], Awaitable[None]] | None = None,
) -> Dumps:
    """Dumps every process and only then ends the program, since one that ends releases its waiters."""
    runs = [run for run in services if not run.ended] + [main]
    report_progress(f"Taking the stacks of {main.record.program}")
    by_run = dict(zip(runs, await asyncio.gather(*(_dump_run(target, run) for run in runs)), strict=True))
    if before_stop:
        await before_stop()
    signalled = [run for run in runs if target.system.dumper and not (by_run[run].taken or run.ended)]
    # Servers first: a client that is REPLY-blocked takes no signal until its server lets go.
    for run in signalled:
        await run.order_stop(reason if run is main else "stacks", DUMPING_SIGNAL, DUMPING_GRACE_S)
    if main not in signalled:
        await main.stop(reason)
    if reason == STOP_FOR_DEADLOCK and main.record.outcome in ("exited", "killed"):
        # The pause for a dump cuts a blocked write short, on which the program may end by itself.
        main.update(replace(main.record, outcome="deadlock"))
    for run in signalled:
        await run.wait_until(lambda run=run: run.ended, 3 * DUMPING_GRACE_S)  # type: ignore[misc]
        # Taking it out and putting it back lists it after those that needed no signal.
        said = " ".join(by_run.pop(run).missing)
        if run.record.core_path and run.record.pid:
            by_run[run] = Dumps([ProcessDump(run.record.pid, run.record.core_path, run.record)])
        else:
            why = _why_no_core(run)
            by_run[run] = Dumps(missing=[f"{said} {DUMPING_SIGNAL} gave no core either: {why}."])
    return sum(by_run.values(), Dumps())


async def dump_runs(target: Target, runs: Sequence[Run]) -> Dumps:
    """Dumps every process of the runs, and leaves them as they were."""
    each = await asyncio.gather(*(_dump_run(target, run, goes_on=True) for run in runs if not run.ended))
    return sum(each, Dumps())


class LiveStacks:
    """Reads the stacks of processes that are, or just were, alive."""

    def __init__(
        self, host: Host, runs: Supervisor, analyser: CrashAnalyser, debugged_on: Callable[[str], set[int]]
    ) -> None:
        self.debugged_on = debugged_on
        """Returns the pids that a debugger has on a target."""
        self._host = host
        self._runs = runs
        self._analyser = analyser
        self._pauses: deque[_Pause] = deque(maxlen=MAX_REMEMBERED_PAUSES)

    def paused_since(self, target: Target, moment: float) -> set[int]:
        """Returns the pids that `take` has paused since a moment on the clock of samples, or pauses now."""
        pauses = (pause for pause in self._pauses if pause.target == target.name and pause.until >= moment)
        return {pid for pause in pauses for pid in pause.pids}

    def find_runs(self, target: Target, sample: SystemSample) -> dict[int, Run]:
        """Returns the run of each process that is one of our programs, or descends from one."""
        found: dict[int, Run] = {}
        for run in self._runs.running_on(target.name):
            # On Linux a daemon becomes its runner's child.
            roots = [pid for pid in (run.record.pid, run.record.runner_pid) if pid]
            found |= dict.fromkeys(with_descendants(roots, sample) - {run.record.runner_pid or 0}, run)
        return found

    async def read(
        self, target: Target, dumps: Dumps, suspects: Collection[ThreadId], detail: Detail = "line"
    ) -> tuple[ThreadStack, ...]:
        """Fetches and reads dumps that were taken, and adds to `dumps.missing` what cannot be read."""
        stacks: list[ThreadStack] = []
        for dump in dumps.taken:
            binary = Path(dump.record.binary.snapshot) if dump.record and dump.record.binary else None
            libraries = [Path(file.snapshot) for file in dump.record.libraries] if dump.record else []
            first = [thread.tid for thread in suspects if thread.pid == dump.pid]
            try:
                session = make_private_directory(self._host.locations.session)
                with tempfile.TemporaryDirectory(dir=session) as folder:
                    core, shared = Path(folder, "core"), self._runs.open_channel(target)
                    await fetch_core(target, shared, dump.remote_path, core, max_bytes=MAX_DUMP_BYTES)
                    found = await self._analyser.stacks(core, binary, libraries, target, first, detail)
                stacks += found.stacks
                dumps.missing += found.unseen if detail == "locals" else ()
            except WorkbenchError as error:
                # The error's own hint is about a crash's core, which is kept.
                hint = _STEPS.get(error.code, error.hint)
                dumps.missing.append(f"The stacks of pid {dump.pid}: {error.message} {hint}")
            except OSError as error:
                dumps.missing.append(f"The stacks of pid {dump.pid}: the host's disk says {error.strerror}.")
        if unpaused := [str(stack.tid) for stack in stacks if stack.tid in dumps.unpaused]:
            dumps.missing.append(_UNPAUSED.format(", ".join(unpaused)))
        return tuple(_without_locals(stack) if stack.tid in dumps.unpaused else stack for stack in stacks)

    async def take(
        self,
        target: Target,
        sample: SystemSample,
        pids: Sequence[int],
        suspects: Collection[ThreadId],
        detail: Detail = "line",
    ) -> tuple[tuple[ThreadStack, ...], list[str]]:
        """Returns the stacks of processes that go on afterwards, and what is missing. Raises if all is."""
        listed = {process.pid: process for process in sample.processes}
        processes = [listed[pid] for pid in pids[:MAX_PROCESSES] if pid in listed]
        runs = self.find_runs(target, sample)
        folder = f"{target.scratch}/runs/stacks-{secrets.token_hex(6)}"
        dumper = target.system.dumper
        needed = [
            each for each in processes if dumper and each.pid not in runs and dumper.depends_on(each.name)
        ]
        debugged = [process for process in processes if process.pid in self.debugged_on(target.name)]
        tried = [process for process in processes if process not in (*needed, *debugged)]
        dumps = Dumps(missing=[_NEEDED.format(process.name) for process in needed])
        dumps.missing += (_DEBUGGED.format(process.name) for process in debugged)
        self._pauses.append(pause := _Pause(target.name, [process.pid for process in tried]))
        try:
            try:
                for process in tried:
                    dumps += await _dump_process(target, process, runs.get(process.pid), folder)
            finally:
                pause.until = time.time()
            stacks = await self.read(target, dumps, suspects, detail)
        finally:
            with contextlib.suppress(WorkbenchError):
                # Whatever a runner says, nothing is removed but in the folders of runs.
                homes = {run.record.remote_directory for run in runs.values()}
                paths = [dump.remote_path for dump in dumps.taken]
                argv = ["rm", "-rf", folder, *(path for path in paths if posixpath.dirname(path) in homes)]
                await (target.elevated or target.transport).run(argv, timeout_s=TIDY_S)
        if not stacks:
            message = " ".join(dumps.missing) or "There is no such process."
            raise WorkbenchError("core_not_found", message, "" if dumps.taken or not tried else _MAY_NOT_DUMP)
        if len(pids) > MAX_PROCESSES:
            dumps.missing.append(f"The stacks of the processes after the first {MAX_PROCESSES}: ask by pid.")
        return stacks, dumps.missing


def _without_locals(stack: ThreadStack) -> ThreadStack:
    return replace(stack, frames=tuple(replace(frame, locals=None) for frame in stack.frames))


async def _dump_process(target: Target, process: Process, run: Run | None, folder: str) -> Dumps:
    pid, dumper = process.pid, target.system.dumper
    if run and not dumper:
        async with run.dumping:
            dumps = _read_dumps(await run.dump([pid], goes_on=True), run.record.pid, run.record)
        # The runner of an earlier release dumps all of its processes.
        return replace(dumps, taken=[dump for dump in dumps.taken if dump.pid == pid])
    if run:
        record = run.record
        is_the_program = pid == record.pid or is_same_path(record.remote_path, process.path or "")
        async with run.dumping:
            return await _dump_with_system_tool(
                target, pid, f"{folder}/{pid}", record if is_the_program else None
            )
    return await _dump_stranger(target, pid, f"{folder}/{pid}")


async def _dump_run(target: Target, run: Run, *, goes_on: bool = False) -> Dumps:
    async with run.dumping:
        record = run.record
        if target.system.dumper and record.pid and not run.ended:
            folder = f"{record.remote_directory}/stacks-{secrets.token_hex(3)}"
            return await _dump_with_system_tool(target, record.pid, folder, record)
        return _read_dumps(await run.dump(goes_on=goes_on), record.pid, record)


async def _dump_stranger(target: Target, pid: int, folder: str) -> Dumps:
    if target.system.dumper:
        return await _dump_with_system_tool(target, pid, folder, None)
    argv = [await target.native("runner"), "dump", str(pid), f"{folder}/core"]
    await target.transport.run(["mkdir", "-p", folder])
    result = await (target.elevated or target.transport).run(argv, timeout_s=STACKS_TIMEOUT_S)
    output = asyncio.StreamReader()
    output.feed_data(result.stdout)
    output.feed_eof()
    return _read_dumps(await read_frame(output), pid, None)


async def _dump_with_system_tool(target: Target, pid: int, folder: str, record: RunRecord | None) -> Dumps:
    dumper = target.system.dumper
    assert dumper
    try:
        await target.transport.run(["mkdir", "-p", folder], timeout_s=2)
        path = await dumper.dump_live(target.elevated or target.transport, pid, folder)
        return Dumps([ProcessDump(pid, path, record)])
    except WorkbenchError as error:
        return Dumps(missing=[f"The stacks of pid {pid}: {error.message}"])


def _read_dumps(frame: RunnerFrame | None, pid: int | None, record: RunRecord | None) -> Dumps:
    if frame is None:
        return Dumps(missing=[f"The stacks of pid {pid}: it ended, or its runner did not answer in time."])

    def owner(dumped: int, executable: str) -> RunRecord | None:
        """Returns the run's record, unless the process is a child that has become another program."""
        same = record and is_same_path(record.remote_path, executable)
        return record if same or (dumped == pid and not executable) else None

    rows = zip(map(int, frame.every("pid")), frame.every("executable"), frame.every("core"), strict=True)
    return Dumps(
        [ProcessDump(dumped, core, owner(dumped, executable)) for dumped, executable, core in rows],
        [f"Some stacks: {problem}." for problem in frame.every("problem")],
        set(map(int, frame.every("unpaused"))),
    )


def _why_no_core(run: Run) -> str:
    result = run.record.result
    if not result or run.survived:
        return "the program did not end"
    if not result.core_expected:
        return "the program handles or blocks it"
    return result.dumper_error or "dumper wrote none"


def find_places(stacks: Iterable[ThreadStack]) -> dict[Key, Place]:
    return {(stack.pid, stack.tid): _place(stack.frames) for stack in stacks if stack.pid and stack.tid}


def _place(stack: Sequence[Frame]) -> Place:
    frames = [replace(frame, function=frame.function and _shorten(frame.function)) for frame in stack]
    handler, rest = split_at_handler(frames)
    current = handler or rest
    own = innermost_own(current)
    inner = takewhile(lambda frame: frame is not own, current)
    calls = [frame.function for frame in inner if frame.function]
    return Place(
        line=place_of(own) if own and (own.function or own.file) else None,
        phase=describe_phase(frames),
        # With no frame of the user's, the outermost are only how every thread begins.
        calls=tuple(reversed(calls if own else calls[:2])),
        in_handler=phase_of(frames) == "signal_handler",
    )


def _shorten(function: str) -> str:
    """Leaves out the arguments of templates and functions, which can fill a page."""
    while not function.startswith("<") and (shorter := _INNERMOST_ARGUMENTS.sub("", function)) != function:
        function = shorter
    return function if len(function) <= MAX_NAME_CHARACTERS else f"…{function[-MAX_NAME_CHARACTERS:]}"
