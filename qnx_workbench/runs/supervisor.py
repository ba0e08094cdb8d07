"""Starts runs, follows them, and keeps their records."""

import asyncio
import contextlib
import hashlib
import logging
import os
import secrets
import socket
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.activity import note_command, report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.runs import Trouble
from qnx_workbench.runs import records
from qnx_workbench.runs.endings import settle_remains
from qnx_workbench.runs.live import Run, keep_stored
from qnx_workbench.runs.prepared import PreparedRun, as_deploy_failure
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.staging import Staged, Stager, numbered
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.runner.channel import ANSWER_TIMEOUT_S, Pipe, RunnerChannel, silence
from qnx_workbench.targets.runner.frames import RunnerFrame, RunnerVanished
from qnx_workbench.targets.target import Target

MAX_RUNS_ON_A_TARGET = 64
LONGEST_RETRY_S = 5.0
_CANCEL = RunnerFrame.of("stop", [("reason", "cancelled")]).encode()

log = logging.getLogger(__name__)


class Supervisor:
    """Owns the runs of one workspace, from their upload until their records are stored."""

    def __init__(self, host: Host, registry: Registry) -> None:
        self._host = host
        self._registry = registry
        self.folder = host.locations.session / "runs"
        # Not the host's tasks: those end first, and still have runs to stop.
        self._tasks = BackgroundTasks()
        self._stagers: dict[str, Stager] = {}
        self._live: dict[str, Run] = {}
        self._finished: dict[str, RunRecord] = {}
        self._unsaved: dict[str, Explanation] = {}
        self._undecided: dict[str, tuple[Run, Explanation]] = {}
        self._storing: dict[str, tuple[Run, asyncio.Task[None]]] = {}
        self._names_in_use: dict[str, tuple[str, str]] = {}

    def records(self) -> list[RunRecord]:
        """Lists the runs, oldest first, without those that the disk quota has removed."""
        kept = [record for record in self._finished.values() if Path(record.directory).is_dir()]
        return sorted((*kept, *(run.record for run in self._live.values())), key=lambda run: run.started_at)

    def record(self, run_id: str) -> RunRecord:
        if run := self._live.get(run_id):
            return run.record
        if (record := self._finished.get(run_id)) and Path(record.directory).is_dir():
            return record
        hint = f"Use the run_id from deploy_and_run or run_start. The last {records.KEPT_FINISHED} are kept."
        raise invalid_argument("run_id", f"there is no run {run_id}", hint)

    def explanation(self, record: RunRecord) -> Explanation:
        """Returns the stored explanation of a finished run. This blocks."""
        return self._unsaved.get(record.run_id) or records.load_explanation(record)

    def live(self, run_id: str) -> Run | None:
        """Returns the run if it has not been concluded yet."""
        return self._live.get(run_id)

    def unstored(self, run_id: str) -> Run | None:
        """Returns the run if a part of its output is waiting for room on the host's disk."""
        run = self._storing[run_id][0] if run_id in self._storing else None
        return run if run and not run.is_stored else None

    def running_on(self, target: str) -> list[Run]:
        return [run for run in self._live.values() if run.record.target == target and not run.ended]

    def refuse_with_runs(self, target: str) -> None:
        if runs := self.running_on(target):
            message = f"{target} has runs in flight: {', '.join(run.id for run in runs)}."
            raise WorkbenchError("target_busy", message, "End them with run_stop, then call again.")

    def started_pids(self, target: str) -> set[int]:
        return {run.record.pid for run in self.running_on(target) if run.record.pid}

    def channel(self, target: Target) -> RunnerChannel:
        return self.stager_for(target).channel

    def open_channel(self, target: Target) -> RunnerChannel | None:
        """Returns the runs' channel to `target` if it is open. Sharing it saves two round trips."""
        channel = self._stagers[target.name].channel if target.name in self._stagers else None
        return channel if channel and channel.target is target and channel.is_open else None

    async def stage(
        self,
        target: Target,
        prepared: PreparedRun,
        program: ProgramRequest,
        main: Staged | None,
        detached: bool,
    ) -> Staged:
        """Uploads a program, or a service of `main`. Follow with `start` and `conclude`, or `abandon`."""
        if len(self.running_on(target.name)) >= MAX_RUNS_ON_A_TARGET:
            message = f"{target.name} has {MAX_RUNS_ON_A_TARGET} runs in flight."
            raise WorkbenchError("target_busy", message, "End some with run_stop.")
        name, stager = self._choose_name(target, prepared, program), self.stager_for(target)
        folder = self.folder / f"r-{secrets.token_hex(6)}"
        self._names_in_use[folder.name] = (target.name, name)
        try:
            with as_deploy_failure(folder):
                return await stager.stage(prepared, program, name, folder, service_of=main, detached=detached)
        except BaseException:
            self.abandon(folder.name)
            raise

    def abandon(self, run_id: str) -> None:
        """Forgets what was staged, unless it was started."""
        if run_id not in self._live and run_id not in self._finished:
            self._names_in_use.pop(run_id, None)
            discard_tree(self.folder / run_id)

    async def start(self, staged: Staged, launcher: Sequence[str] = ()) -> Run:
        """Starts a staged program, and returns once it has begun or has failed to."""
        record, package, channel = staged.record, staged.package, staged.stager.channel
        if not (record.service_of or record.in_tree or record.in_sweep):
            report_progress(f"Running {record.program} on {record.target} as {record.run_id}", record.run_id)
        if not (record.in_tree or record.in_sweep):
            note_command(record.target, [record.remote_path, *record.args])
        pipe = await channel.open("run", launcher=launcher, first=staged.start.encode())
        run = Run(self._host, replace(record, started_at=time.time()), can_log=not package or package.can_log)
        try:
            first = await pipe.answer()
            if first.name == "absent" and package:
                # It was pruned since we uploaded it. The runner waits for it.
                await staged.stager.upload(package, again=True)
                await pipe.write(first.encode())
                first = await pipe.answer()
            if first.name == "gone":
                await pipe.read()
                raise pipe.why_ended()
        except BaseException:
            # The order counts if a background run has begun all the same.
            self._tasks.start(_call_off(pipe))
            self._stop_when_reachable(run.record)
            raise
        run.pipe, run.target, run.spool_offset = pipe, channel.target, len(first.header)
        self._register(run)
        self._tasks.start(self._follow(run, channel) if record.detached else self._attend(run, channel))
        try:
            if not await run.wait_until(lambda: run.record.pid or run.ended, ANSWER_TIMEOUT_S):
                raise silence()
            if record.detached:
                await asyncio.to_thread(records.save_record, run.record)
        except BaseException as error:
            await self.discard(run)
            if isinstance(error, OSError):
                message = f"The host cannot record the run, so it was stopped: {error.strerror}."
                hint = f"Free some space for {self._host.locations.state}, then try again."
                raise WorkbenchError("deploy_failed", message, hint) from error
            raise
        return run

    async def discard(self, run: Run) -> None:
        """Kills a run whose caller has gone, and waits for the runner to confirm it."""
        if run.concluded:
            return
        if not await run.stop("cancelled"):
            run.end_unseen(silence().message)
            self._stop_when_reachable(run.record)
        self.conclude(run, Explanation())

    def conclude(self, run: Run, explanation: Explanation, trouble: Trouble | None = None) -> None:
        """Stores the run, unless it was never shown, and lets the target prune it."""
        if explanation.diagnosis or trouble:
            run.update(replace(run.record, diagnosis=explanation.diagnosis, trouble=trouble))
        run.record = replace(run.record, env=tuple(filter(run.may_have_stored, run.record.env)))
        if run.is_shown:
            self._store(run, explanation)
        elif run.record.in_sweep:
            self._undecided[run.id] = run, explanation
        del self._live[run.id]
        self._names_in_use.pop(run.id, None)
        run.concluded = True
        run.notify()
        self._tasks.start(self._tidy(run))

    def keep_trial(self, run_id: str) -> None:
        """Shows and stores a sweep's run that has ended, with its services."""
        for run, explanation in list(self._undecided.values()):
            if run_id in (run.id, run.record.service_of):
                run.show()
                self._store(self._undecided.pop(run.id)[0], explanation)

    def forget_trials(self, call_id: int | None) -> list[str]:
        """Forgets the runs of a sweep that it has not kept, and returns their folders, to be deleted."""
        dropped = [run for run, _ in self._undecided.values() if run.record.call_id == call_id]
        return [self._undecided.pop(run.id)[0].record.directory for run in dropped]

    def _store(self, run: Run, explanation: Explanation) -> None:
        self._finished[run.id] = run.record
        self._unsaved[run.id] = explanation
        self._save()

    async def recover(self, on_found: Callable[[RunRecord], None]) -> list[tuple[Run, list[Run]]]:
        """Reads the stored runs, and returns each one that is still running, with its services.

        The caller concludes those. `on_found` hears of each stored run before anybody else can.
        """
        stored = await asyncio.to_thread(records.load_records, self.folder)
        for record in stored:
            on_found(record)
        self._finished |= {record.run_id: record for record in stored if record.state != "running"}
        found = [Run(self._host, record) for record in stored if record.state == "running"]
        for run in found:
            self._register(run)
            self._names_in_use[run.id] = (run.record.target, run.record.program)
            run.update(run.record)
            self._tasks.start(self._follow(run, None))
        return [
            (run, [service for service in found if service.record.service_of == run.id])
            for run in found
            if run.record.service_of not in self._live
        ]

    async def aclose(self) -> None:
        """Stops following the runs and saves their records. Background runs go on."""
        await self._tasks.aclose()
        self._save()

    def _save(self) -> None:
        """Saves the unsaved records. What a full disk refuses is tried again when another run ends."""
        for run_id, explanation in list(self._unsaved.items()):
            record = self._finished.get(run_id)
            if record and record.detached and self.unstored(run_id):
                continue  # While it is recorded as running, a later workbench reads its spool again.
            try:
                if record and Path(record.directory).is_dir():
                    if explanation != Explanation():
                        records.save_explanation(record, explanation)
                    records.save_record(record)
            except OSError as error:
                log.warning("Cannot record %s yet: %s", run_id, error.strerror)
            else:
                del self._unsaved[run_id]

    def _register(self, run: Run) -> None:
        self._live[run.id] = run
        storing = self._tasks.start(keep_stored(run, lambda: self._reach(run.record.target)))
        self._storing[run.id] = run, storing
        storing.add_done_callback(lambda _: self._storing.pop(run.id, None))

    def stager_for(self, target: Target) -> Stager:
        stager = self._stagers.get(target.name)
        if not stager or stager.channel.target is not target:
            place = os.fsencode(f"{socket.gethostname()}:{self._host.locations.session}")
            channel = RunnerChannel(target, self._tasks, hashlib.sha256(place).hexdigest()[:16])
            stager = self._stagers[target.name] = Stager(self._host, channel)
        return stager

    def _choose_name(self, target: Target, prepared: PreparedRun, program: ProgramRequest) -> str:
        """Names a program. Where cores are named after programs, those that run at once must differ."""
        name = prepared.name_of(program)
        if program not in prepared.programs or not target.system.dumper:
            return name
        return next(free for free in numbered(name) if (target.name, free) not in self._names_in_use.values())

    async def _attend(self, run: Run, channel: RunnerChannel) -> None:
        assert run.pipe
        remains = None
        try:
            await run.listen(run.pipe)
            reason = run.pipe.why_ended().message
            if not run.ended:
                remains = await settle_remains(channel, run.record)
        except WorkbenchError as error:
            run.link_problem, reason = error, error.message
        if not run.ended:
            run.end_unseen(reason, remains)

    async def _follow(self, run: Run, channel: RunnerChannel | None) -> None:
        """Reads a background run's spool to its end, through any number of lost links."""
        pipe, pause_s = run.pipe, 0.1
        while True:
            try:
                if not pipe:
                    channel = await self._reach(run.record.target)
                    run.target = channel.target
                    pipe = await channel.open("follow", run.record.remote_directory, str(run.spool_offset))
                await run.listen(pipe)
                if run.ended or run.runner_has_gone:
                    break
                raise pipe.why_ended()
            except WorkbenchError as error:
                if _is_for_good(error):
                    break
                run.pipe, run.link_problem, pipe = None, error, None
                run.notify()
                await asyncio.sleep(pause_s := min(2 * pause_s, LONGEST_RETRY_S))
        if channel and pipe:
            channel.close(pipe)
        if not run.ended:
            remains = await settle_remains(channel, run.record) if channel and run.runner_has_gone else None
            run.update(replace(run.record, state="lost", remains=remains))

    def _stop_when_reachable(self, record: RunRecord) -> None:
        """Keeps trying to stop a background run whose start failed, since it outlives a lost link."""

        async def keep_trying() -> None:
            pause_s = 0.1
            while time.time() < record.started_at + record.deadline_s:
                await asyncio.sleep(pause_s := min(2 * pause_s, LONGEST_RETRY_S))
                try:
                    channel = await self._reach(record.target)
                    async with channel.command("follow", record.remote_directory, "0") as pipe:
                        await pipe.write(_CANCEL)
                        while (await pipe.answer()).name != "gone":
                            pass
                    await channel.open("release", record.remote_directory)
                except WorkbenchError as error:
                    if not _is_for_good(error):
                        continue
                return

        if record.detached:
            self._tasks.start(keep_trying())

    async def _reach(self, name: str) -> RunnerChannel:
        """Returns a target's channel. It fails during a snapshot or a stop, which need the link closed."""
        async with self._registry.lock(name, holder="following a run", wait_s=0):
            return self.channel(await self._registry.connect(name))

    async def _tidy(self, run: Run) -> None:
        if run.id in self._storing:
            await asyncio.wait([self._storing[run.id][1]])
            self._save()
        if run.pipe:
            await run.pipe.close_input()
        if not (run.is_shown or run.record.in_sweep):
            await asyncio.to_thread(discard_tree, run.record.directory)
        outdated = records.choose_outdated(list(self._finished.values()))
        for record in outdated:
            del self._finished[record.run_id]
        if outdated:
            await asyncio.to_thread(records.delete_directories, [old.directory for old in outdated])
        if run.record.detached and (stager := self._stagers.get(run.record.target)):
            with contextlib.suppress(WorkbenchError):
                await stager.channel.open("release", run.record.remote_directory)


def _is_for_good(error: WorkbenchError) -> bool:
    """Returns whether retrying is useless. A runner that vanished means that the spool was wiped too."""
    return error.code in ("target_not_found", "unsupported") or isinstance(error, RunnerVanished)


async def _call_off(pipe: Pipe) -> None:
    await pipe.write(_CANCEL)
    await pipe.close_input()
