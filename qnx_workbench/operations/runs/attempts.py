"""Records each call of a run tool as an attempt: which sources it uses, and what came of it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace

from qnx_workbench.debugger.sources import Sources
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import stamp_at
from qnx_workbench.model.attempts import AttemptKind
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.runs import Explanation, RunRecord, RunResult, RunStarted
from qnx_workbench.model.runs import STREAM_NAMES
from qnx_workbench.runs.input_files import list_input_files
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.output import read_outline
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.runs.request import RunRequest
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call
from qnx_workbench.session.changes.attempts import Attempts, Subject
from qnx_workbench.session.changes.building import BuildRecorder
from qnx_workbench.session.changes.outcomes import outcome_of_run
from qnx_workbench.session.changes.store import Listing
from qnx_workbench.workflows.runs.preparing import PlannedRun, RunPreparer

UPLOADS = "(files)"


@dataclass(frozen=True)
class RunRecorder:
    host: Host
    runs: Supervisor
    preparer: RunPreparer
    sources: Sources
    builds: BuildRecorder
    attempts: Attempts

    async def propose(self, call: Call, planned: PlannedRun, kind: AttemptKind = "run") -> None:
        def listings() -> Iterator[Listing]:
            yield from self.builds.approved(planned.builds.values())
            yield from self._unbuilt(planned.request)

        await self.attempts.propose(call, self._subject(planned, kind), listings())

    @contextlib.asynccontextmanager
    async def prepare(
        self, call: Call, planned: PlannedRun, kind: AttemptKind = "run"
    ) -> AsyncIterator[PreparedRun]:
        """Prepares a run, and keeps its sources as each build is about to read them."""
        request = planned.request
        self.attempts.begin(call, self._subject(planned, kind))
        builds = {key: self.builds.recording(call, build) for key, build in planned.builds.items()}
        async with self.preparer.prepare(replace(planned, builds=builds)) as prepared:
            if request.files or not builds or any(program.binary for program in request.programs):
                await self.attempts.add_sources(call, self._unbuilt(request))
            yield prepared

    async def ended(self, call: Call, result: RunResult) -> RunResult:
        """Ends the attempt, and returns the result with its `changes`."""
        changes = await self.attempts.changes_for(call)
        await self._conclude(call, self.runs.record(result.run_id), result.explanation)
        return replace(result, changes=changes)

    async def started(self, call: Call, result: RunStarted) -> RunStarted:
        """Follows a background run to its end, and returns the result with its `changes`."""
        changes = await self.attempts.changes_for(call)
        self.attempts.go_on_after_call(call)
        self.host.tasks.start(self._follow(call, result.run_id, self.runs.live(result.run_id)))
        return replace(result, changes=changes)

    async def _follow(self, call: Call, run_id: str, run: Run | None) -> None:
        if run:
            await run.wait_until(lambda: run.concluded, None)
        record = run.record if run else self.runs.record(run_id)
        await self._conclude(call, record, await asyncio.to_thread(self.runs.explanation, record))

    async def _conclude(self, call: Call, record: RunRecord, explanation: Explanation) -> None:
        folder = self.runs.folder / record.run_id

        def read() -> dict[str, str]:
            return {name: read_outline(folder / name) for name in STREAM_NAMES}

        await self.attempts.conclude(
            call, record.run_id, read, lambda output: outcome_of_run(record, explanation, output)
        )

    def _subject(self, planned: PlannedRun, kind: AttemptKind) -> Subject:
        request, main = planned.request, planned.request.main
        build = planned.builds.get(main.build_key or "")
        if build and main.program:
            program = main.program if build.name == "." else f"{main.program} ({build.name})"
        elif build:
            program = self.builds.name_of(build)
        else:
            program = self.host.workspace.shorten(main.binary) if main.binary else str(main.remote_binary)
        arguments = {
            "target": request.target,
            "args": list(main.args),
            "env": dict(main.env),
            "stdin": request.options.stdin,
            "build": build and repr(replace(build.request, path="", timeout_s=1)),
            "services": [repr(service) for service in request.services],
            "faults": ", ".join(map(repr, request.faults)) or None,
        }
        return Subject(kind=kind, program=program, args=main.args, arguments=arguments)

    def _unbuilt(self, request: RunRequest) -> Iterator[Listing]:
        """Yields the files that a run uploads, and the sources of its programs that were built elsewhere."""
        workspace = self.host.workspace
        for binary in dict.fromkeys(program.binary for program in request.programs if program.binary):
            copies = self.sources.copies_for(binary)
            stamps = {
                path: stamp for path in (*copies, str(binary)) if (stamp := stamp_at(copies.get(path, path)))
            }
            yield Listing(workspace.shorten(binary), stamps, is_whole=False, copies=copies)
        with contextlib.suppress(WorkbenchError):  # The run itself reports a file that has gone.
            if files := list_input_files(workspace, request.files):
                stamps = {os.fspath(path): stamp for path in files.values() if (stamp := stamp_at(path))}
                scope = f"{UPLOADS} {' '.join(sorted(name for name, _ in request.files))}"
                yield Listing(scope[:200], stamps, is_generated=self.builds.is_generated)
