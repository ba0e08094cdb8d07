"""The stacks of live processes: dumped on the target, read on the host."""

import asyncio
import contextlib
import secrets
import tempfile
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.crashes.analyser import CrashAnalyser
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.crashes import ThreadStack
from qnx_workbench.model.diagnosis import ThreadId
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.run_results import RunRecord
from qnx_workbench.runs.cores import fetch_core
from qnx_workbench.runs.endings import STOP_FOR_DEADLOCK
from qnx_workbench.runs.live import STACKS_TIMEOUT_S, Run
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.targets.runner.frames import RunnerFrame, read_frame
from qnx_workbench.targets.target import Target

MAX_DUMP_BYTES = 512 * 1024 * 1024
MAX_PROCESSES = 8
DUMPING_SIGNAL = "SIGABRT"
DUMPING_GRACE_S = 10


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


async def dump_and_stop(target: Target, main: Run, services: Sequence[Run], reason: str) -> Dumps:
    """Every process is dumped before any is ended, since one that ends releases those that wait for it."""
    runs = [run for run in services if not run.ended] + [main]
    report_progress(f"Taking the stacks of {main.record.program}")
    each_run = await asyncio.gather(*(_dump_run(target, run) for run in runs))
    dumps = Dumps(
        [d for part in each_run for d in part.taken], [m for part in each_run for m in part.missing]
    )
    by_signal = target.system.dumper is not None
    undumped = {run: part.missing for run, part in zip(runs, each_run, strict=True) if not part.taken}
    signalled = [run for run in undumped if by_signal and not run.ended]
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
        dumps.missing = [text for text in dumps.missing if text not in undumped[run]]
        if run.record.core_path and run.record.pid:
            dumps.taken.append(ProcessDump(run.record.pid, run.record.core_path, run.record))
        else:
            why = _why_no_core(run)
            dumps.missing.append(f"{' '.join(undumped[run])} {DUMPING_SIGNAL} gave no core either: {why}.")
    return dumps


@dataclass(frozen=True)
class LiveStacks:
    """Reads the stacks of processes that are, or just were, alive."""

    host: Host
    runs: Supervisor
    analyser: CrashAnalyser

    async def read(
        self, target: Target, dumps: Dumps, suspects: Collection[ThreadId] = ()
    ) -> tuple[ThreadStack, ...]:
        """Fetches and reads dumps that were taken, and adds to `dumps.missing` what cannot be read."""
        stacks: list[ThreadStack] = []
        for dump in dumps.taken:
            binary = dump.record.binary if dump.record else None
            libraries = [Path(file.snapshot) for file in dump.record.libraries] if dump.record else []
            try:
                with tempfile.TemporaryDirectory(
                    dir=make_private_directory(self.host.locations.session)
                ) as folder:
                    core = Path(folder, "core")
                    await fetch_core(
                        target,
                        self.runs.open_channel(target),
                        dump.remote_path,
                        core,
                        max_bytes=MAX_DUMP_BYTES,
                    )
                    stacks += await self.analyser.stacks(
                        core,
                        Path(binary.snapshot) if binary else None,
                        libraries=libraries,
                        target=target,
                        first=[thread.tid for thread in suspects if thread.pid == dump.pid],
                    )
            except WorkbenchError as error:
                dumps.missing.append(f"The stacks of pid {dump.pid}: {error.message} {error.hint}")
            except OSError as error:
                dumps.missing.append(f"The stacks of pid {dump.pid}: the host's disk says {error.strerror}.")
        return tuple(stacks)

    async def take(
        self, target: Target, pids: Sequence[int], suspects: Collection[ThreadId] = ()
    ) -> tuple[tuple[ThreadStack, ...], list[str]]:
        """The stacks of any processes, which go on afterwards, and what is missing. Raises if all is."""
        ours = {run.record.pid: run for run in self.runs.running_on(target.name)}
        folder = f"{target.scratch}/runs/stacks-{secrets.token_hex(6)}"
        dumps = Dumps()
        try:
            for pid in pids[:MAX_PROCESSES]:
                if run := ours.get(pid):
                    found = await _dump_run(target, run)
                else:
                    found = await _dump_stranger(target, pid, f"{folder}/{pid}")
                dumps.taken += [dump for dump in found.taken if dump.pid == pid]
                dumps.missing += found.missing
            stacks = await self.read(target, dumps, suspects)
        finally:
            if set(pids) - ours.keys():
                with contextlib.suppress(WorkbenchError):
                    await (target.elevated or target.transport).run(["rm", "-rf", folder])
        if not stacks:
            hint = "Run the program with deploy_and_run, or use a login that may debug it (root, or sudo)."
            raise WorkbenchError(
                "core_not_found", " ".join(dumps.missing) or "There is no such process.", hint
            )
        if len(pids) > MAX_PROCESSES:
            dumps.missing.append(f"The stacks of the processes after the first {MAX_PROCESSES}: ask by pid.")
        return stacks, dumps.missing


async def _dump_run(target: Target, run: Run) -> Dumps:
    record = run.record
    if target.system.dumper and record.pid and not run.ended:
        folder = f"{record.remote_directory}/stacks-{secrets.token_hex(3)}"
        return await _dump_with_system_tool(target, record.pid, folder, record)
    return _read_dumps(await run.dump(), record.pid, record)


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
        """A child may have become another program."""
        same = record and executable.split("/")[-2:] == record.remote_path.split("/")[-2:]
        return record if same or (dumped == pid and not executable) else None

    rows = zip(map(int, frame.every("pid")), frame.every("executable"), frame.every("core"), strict=True)
    return Dumps(
        [ProcessDump(dumped, core, owner(dumped, executable)) for dumped, executable, core in rows],
        [f"Some stacks: {problem}." for problem in frame.every("problem")],
    )


def _why_no_core(run: Run) -> str:
    result = run.record.result
    if not result or run.survived:
        return "the program did not end"
    if not result.core_expected:
        return "the program handles or blocks it"
    return result.dumper_error or "dumper wrote none"
