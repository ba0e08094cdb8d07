"""The tool that runs a project's tests."""

import asyncio
import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from qnx_workbench.builds.project.files import read_start
from qnx_workbench.elf.binaries import is_loadable
from qnx_workbench.host.context import Host
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.suites import SuiteResult
from qnx_workbench.operations.builds import BuildOptions
from qnx_workbench.operations.cards import approve_files, inputs_of, target_row
from qnx_workbench.operations.runs.arguments import ProgramArguments, check_program
from qnx_workbench.runs.input_files import expand_files
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, operation
from qnx_workbench.session.changes.attempts import Subject
from qnx_workbench.session.changes.building import BuildRecorder
from qnx_workbench.session.changes.outcomes import outcome_of_suite
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.building import BuildWorkflow
from qnx_workbench.workflows.suites.preparing import MAX_NAMED_FILES
from qnx_workbench.workflows.suites.request import DEFAULT_TIMEOUT_S, SuiteRequest
from qnx_workbench.workflows.suites.suite import SuiteWorkflow


class SuiteArguments(OnTarget):
    as_for_a_run = ("build",)

    source: str | None = None
    program: str | None = None
    binary: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None
    build: BuildOptions | None = None
    filter: str | list[str] | None = None
    failed_only: bool = False
    files: list[str] | None = None
    timeout_s: Annotated[float, Field(gt=0, le=3600)] | None = None
    junit: str | None = None
    also_on: Annotated[list[str], Field(max_length=15)] | None = None
    repeat: Annotated[int, Field(ge=1, le=1000)] = 1
    jobs: Annotated[int, Field(ge=1, le=16)] = 1
    isolate: bool = False


@dataclass(frozen=True)
class SuiteTools:
    host: Host
    targets: Registry
    gate: Gate
    builds: BuildWorkflow
    recorder: BuildRecorder
    suites: SuiteWorkflow

    async def plan(self, call: Call, given: SuiteArguments) -> Planned[SuiteRequest]:
        workspace, targets = self.host.workspace, self._targets(call, given)
        if given.binary is not None and (given.source or given.build or given.program):
            raise invalid_argument("binary", "is run as it is", "Leave out `source`, `program` and `build`.")
        check_program(ProgramArguments(args=given.args, env=given.env), "")
        facts, build, binaries = [target_row(self.targets, name) for name in targets], None, list[Path]()
        source = given.source or "."
        if given.binary is None and not await asyncio.to_thread(
            is_loadable, workspace.resolve(source, "source")
        ):
            asked = (given.build or BuildOptions()).to_request(source)
            build, rows = await self.builds.plan(asked, given.target, for_card=call.shows_card)
            facts += rows
        else:
            binaries = await asyncio.to_thread(self._binaries, given.binary or source)
        # What the build is about to make may be named too, so a missing file is no error yet.
        files = await asyncio.to_thread(self._existing_files, given.files or [], is_built=build is not None)
        request = SuiteRequest(
            name=self.recorder.name_of(build) if build else given.binary or workspace.shorten(binaries[0]),
            targets=targets,
            build=build,
            program=given.program,
            binaries=tuple(binaries),
            args=tuple(given.args or ()),
            env=given.env or {},
            filter=tuple(
                filter(None, [given.filter] if isinstance(given.filter, str) else given.filter or ())
            ),
            failed_only=given.failed_only,
            files=tuple(given.files or ()),
            timeout_s=given.timeout_s,
            junit=self._report_path(call, given.junit) if given.junit else None,
            repeat=given.repeat,
            jobs=given.jobs,
            isolate=given.isolate,
            approved=await approve_files(call, [*binaries, *files]),
        )
        return Plan(
            summary=f"{'Build and test' if build else 'Test'} {request.name} on {', '.join(targets)}",
            risk="change",
            targets=targets,
            builds=build is not None,
            facts=(*facts, *self._rows(request)),
            inputs=inputs_of(workspace, request.approved) | (build.inputs if build else {}),
        ), request

    async def preview(self, call: Call, request: SuiteRequest) -> None:
        if request.build:
            await self.recorder.attempts.propose(
                call, _subject(request), self.recorder.approved([request.build])
            )

    @operation("run_tests", "Run tests", "destructive", plan=plan, preview=preview, slow=True)
    async def run_tests(self, call: Call, request: SuiteRequest) -> SuiteResult:
        """Build `source` (default .) and run its ctest, Meson or Automake tests, or its test programs, or
        `binary` (a glob), with their data. GoogleTest, Catch2, doctest: case by case. Each failure has its
        line and values, crash or hang. filter: names or globs. timeout_s is per case. also_on targets share
        the work. repeat finds flaky cases. isolate: a process per case.
        """
        attempts = self.recorder.attempts
        attempts.begin(call, _subject(request))
        build = request.build and self.recorder.recording(call, request.build)
        result = await self.suites.run(replace(request, build=build))
        result = replace(result, changes=await attempts.changes_for(call))
        attempts.end(call, outcome_of_suite(result))
        return result

    def _targets(self, call: Call, given: SuiteArguments) -> tuple[str, ...]:
        names, first = (
            tuple(dict.fromkeys([given.target, *(given.also_on or ())])),
            self.targets.record(given.target),
        )
        for name in names[1:]:
            if call.by_agent:
                self.gate.refuse_hidden(name)
            other = self.targets.record(name)
            if other.os != first.os or (other.arch and first.arch and other.arch != first.arch):
                message = f"{name} is {other.os} {other.arch}, and {first.name} is {first.os} {first.arch}."
                hint = "Targets share one build, so test each platform in a call of its own."
                raise WorkbenchError("arch_mismatch", message, hint)
        return names

    def _binaries(self, given: str) -> list[Path]:
        found = list(expand_files(self.host.workspace, [given]).values())
        if programs := [path for path in found if is_loadable(path) and ".so" not in path.suffixes]:
            return programs
        raise WorkbenchError(
            "no_tests", f"{given} names no program.", "Name a built test program, or a `source`."
        )

    def _existing_files(self, given: list[str], *, is_built: bool) -> list[Path]:
        found = list[Path]()
        for text in given:
            try:
                found += expand_files(self.host.workspace, [text], MAX_NAMED_FILES).values()
            except WorkbenchError as error:
                if not (is_built and error.code == "file_not_found"):
                    raise
        return found

    def _report_path(self, call: Call, given: str) -> Path:
        """The report replaces what is there, so it may only take the place of an earlier one."""
        workspace = self.host.workspace
        path = workspace.resolve(given, "junit") if call.by_agent else workspace.root / given
        if path.exists() and not (
            path.is_file() and (not path.stat().st_size or "<testsuite" in read_start(path)[:500])
        ):
            raise invalid_argument(
                "junit", f"{given} exists, and is no JUnit report", "Name a new file.", "file_exists"
            )
        return path

    def _rows(self, request: SuiteRequest) -> list[tuple[str, str]]:
        chosen = [
            *request.filter,
            *filter(None, [request.program, "those that failed" * request.failed_only]),
        ]
        settings = [f"{name}={shlex.quote(value)}" for name, value in request.env.items()]
        rows = {
            "Tests": (", ".join(chosen) or "all") + f", {request.repeat} times" * (request.repeat > 1),
            "Adding": " ".join([*settings, shlex.join(request.args)]).strip(),
            "As user": run_as.text if (run_as := self.host.configuration.run_as) else None,
            "Uploads": ", ".join(["the tests' programs, libraries and data", *request.files]),
            "Writes": request.junit and self.host.workspace.shorten(request.junit),
            "Deadline": f"{request.timeout_s:g} s for a case"
            if request.timeout_s
            else f"the project's, or {DEFAULT_TIMEOUT_S} s for a case",
        }
        return [(label, text) for label, text in rows.items() if text]


def _subject(request: SuiteRequest) -> Subject:
    arguments = {
        "target": list(request.targets),
        "filter": [*request.filter, *filter(None, [request.program])],
        "failed_only": request.failed_only,
        "env": dict(request.env),
        "build": request.build and repr(replace(request.build.request, path="", timeout_s=1)),
    }
    return Subject(kind="run", program=f"tests of {request.name}", args=request.args, arguments=arguments)
