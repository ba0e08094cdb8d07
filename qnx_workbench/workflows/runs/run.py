"""Runs a program to its end and explains what happened, or starts it in the background."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

from qnx_workbench.builds.native import NativePrograms
from qnx_workbench.crashes.build_warnings import relevant_warning
from qnx_workbench.host.context import Host
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Deployment, Explanation, RunRecord, RunResult, RunStarted
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.output import END_BYTES
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.runner.frames import RunnerVanished
from qnx_workbench.workflows.debugging.routes import of_run
from qnx_workbench.workflows.debugging.session import Session
from qnx_workbench.workflows.debugging.sessions import Sessions
from qnx_workbench.workflows.runs.group import RunGroup, RunGroups, describe_service
from qnx_workbench.workflows.runs.host_neutrino import about_host_neutrino
from qnx_workbench.workflows.runs.quotes import name_libraries
from qnx_workbench.workflows.runs.summary import next_step, summarise

MAX_BUILD_WARNINGS = 5
_INEXACT = "The output is not all UTF-8. run_poll gives its exact bytes as base64."


@dataclass(frozen=True)
class RunWorkflow:
    """Runs prepared programs, and builds the results of the run tools."""

    host: Host
    targets: Registry
    native: NativePrograms
    groups: RunGroups
    sessions: Sessions

    async def run_and_explain(self, prepared: PreparedRun) -> RunResult:
        """Runs the program to its end. Cancelling this kills it and its services, and waits for that."""
        async with self._begun(prepared, detached=False) as group:
            explanation = await self.groups.finish(group)
        record = group.main.record
        assert record.result and record.outcome
        output, limit = group.main.output, prepared.request.options.max_output_kb * 1024
        stdout, stdout_tail = output["stdout"].start_and_end(limit, min(limit, END_BYTES))
        stderr, stderr_tail = output["stderr"].start_and_end(limit, min(limit, END_BYTES))
        outlines = output["stderr"].outline, output["stdout"].outline
        warning = await _warning_on_the_crash(explanation, prepared.build)
        is_inexact = any("\ufffd" in text for text in (stdout, stderr, stdout_tail, stderr_tail) if text)
        return RunResult(
            run_id=record.run_id,
            target=record.target,
            host_neutrino=record.host_neutrino or None,
            deployment=self._deployment(record, prepared.build),
            ending=record.result,
            explanation=explanation,
            summary=summarise(record, explanation, *outlines, warning) + _about_sdp_libraries(group),
            outcome=record.outcome,
            stdout=stdout,
            stderr=stderr,
            stdout_tail=stdout_tail,
            stderr_tail=stderr_tail,
            build_id=record.binary.build_id if record.binary else None,
            started_at=record.started_at,
            stopped_by=record.stopped_by,
            next_step=next_step(record, explanation),
            note=_INEXACT if is_inexact else None,
        )

    async def start_in_background(
        self, prepared: PreparedRun, by: Actor, *, holds_debugger: bool = False
    ) -> RunStarted:
        """Starts the program. One with breakpoints is awaited until its first stop."""
        session = None
        async with self._begun(prepared, detached=True) as group:
            record = group.main.record
            if record.result and record.result.exec_error:
                hint = "Check the program, its loader and the working directory."
                raise WorkbenchError("runner_failed", summarise(record, Explanation()), hint)
            if record.pid is None and not record.result:
                message = f"The runner on {record.target} ended before the program had begun."
                raise WorkbenchError("runner_failed", message, "Check the target's free space and its link.")
            if prepared.request.breakpoints and group.main.target:
                subject = of_run(group.main.target, group.main, is_launched=True)
                session = await self.sessions.start(
                    subject, by, prepared.request.breakpoints, holds=holds_debugger
                )
            self.host.tasks.start(self._finish_in_background(group))
        started = RunStarted(
            run_id=record.run_id,
            target=record.target,
            host_neutrino=record.host_neutrino or None,
            deployment=self._deployment(record, prepared.build),
            summary=f"{record.program} was started as pid {record.pid}, for at most {record.deadline_s:g} s."
            + _about_sdp_libraries(group)
            + "".join(f" {sentence}" for sentence in about_host_neutrino(record, Explanation())),
            state="running",
            pid=record.pid,
            runner_pid=record.runner_pid,
            deadline_s=record.deadline_s,
            next_step=f'Follow it with run_poll(target="{record.target}", run_id="{record.run_id}", '
            "wait_s=30), and end it with run_stop.",
            services=tuple(describe_service(run, Explanation()) for run in group.services) or None,
        )
        return await self._at_first_stop(started, group.main, session, by) if session else started

    async def _at_first_stop(self, started: RunStarted, run: Run, session: Session, by: Actor) -> RunStarted:
        try:
            stopped = await self.sessions.first_stop(session, by)
        except asyncio.CancelledError:
            await run.stop("cancelled")
            raise
        call = f'debug(target="{started.target}", run_id="{started.run_id}", action=)'
        step = f"Go on with {call}, and end it with run_stop."
        return replace(
            started,
            summary=stopped.summary,
            state=stopped.state,
            next_step="run_poll has the whole result." if stopped.state == "exited" else step,
            stop=stopped.stop,
            breakpoints=stopped.breakpoints,
            crash=stopped.crash,
            stdout=stopped.stdout,
            stderr=stopped.stderr,
        )

    async def recover(self, on_found: Callable[[RunRecord], None]) -> None:
        """Reads the stored runs, and follows those that an earlier workbench left running."""
        for main, services in await self.groups.runs.recover(on_found):
            self.host.tasks.start(self._finish_in_background(RunGroup(main, services)))

    @contextlib.asynccontextmanager
    async def _begun(self, prepared: PreparedRun, *, detached: bool) -> AsyncIterator[RunGroup]:
        async with self.targets.using(prepared.request.target, "a run") as target:
            try:
                group = await self.groups.begin(target, prepared, detached=detached)
            except RunnerVanished:
                # Something cleaned the scratch directory under a lasting connection.
                self.native.forget(target)
                group = await self.groups.begin(target, prepared, detached=detached)
            try:
                yield group
            except BaseException:
                await self.groups.discard(group)
                raise

    async def _finish_in_background(self, group: RunGroup) -> None:
        try:
            await self.groups.finish(group)
        except Exception:
            await self.groups.discard(group)
            raise
        finally:
            # The workbench may be ending. The run goes on, but its shim cannot.
            await group.faults.aclose()

    def _deployment(self, record: RunRecord, build: BuildResult | None) -> Deployment:
        warnings = [found for found in (build.diagnostics if build else ()) if found.severity == "warning"]
        libraries = (self.host.workspace.shorten(library.original) for library in record.libraries)
        return Deployment(
            binary=record.binary.original if record.binary else None,
            binary_sha256=record.binary.sha256 if record.binary else record.remote_sha256,
            remote_path=record.remote_path,
            remote_binary=record.binary is None,
            args=record.args,
            run_as=record.run_as,
            libraries=tuple(dict.fromkeys(libraries)) or None,
            build_warnings=tuple(warnings[:MAX_BUILD_WARNINGS]) or None,
        )


async def _warning_on_the_crash(explanation: Explanation, build: BuildResult | None) -> str | None:
    """Returns a warning of the build's that may explain the first crash."""
    caught, children = explanation.caught_signal, explanation.children
    crash = (caught and caught.crash) or explanation.crash or (children[0].crash if children else None)
    if not (crash and build and build.warning_count):
        return None
    return await asyncio.to_thread(relevant_warning, crash, build.diagnostics)


def _about_sdp_libraries(group: RunGroup) -> str:
    """Returns a sentence with a space before it, or "" if nothing came from the SDP."""
    libraries = (file for run in (group.main, *group.services) for file in run.record.libraries)
    if not (names := list(dict.fromkeys(file.name for file in libraries if file.from_sdp))):
        return ""
    copies = "copy was" if len(names) == 1 else "copies were"
    owner = "SDP" if group.main.record.os == "qnx" else "host"
    return f" The target lacks {name_libraries(names)}, so the {owner}'s {copies} deployed."
