"""Reads a run's arguments, once, into its request and its card."""

import asyncio
import json
import os
import shlex
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import as_list
from qnx_workbench.model.builds import BuildRequest
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.operations.builds import BuildOptions
from qnx_workbench.operations.cards import Facts, approve_files, inputs_of, target_row
from qnx_workbench.operations.debug_arguments import describe_probe, read_probes, read_triggers
from qnx_workbench.operations.fault_arguments import FaultArguments, FaultResolver, describe_faults
from qnx_workbench.operations.runs.arguments import (
    ProgramArguments,
    Ready,
    RunArguments,
    StartArguments,
    expand,
)
from qnx_workbench.runs.input_files import list_input_files, name_files
from qnx_workbench.runs.kept_binaries import check_readable
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.remote_files import check_remote_binary, remote_roots
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.session.calls.operation import Call, Planned
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.building import BuildWorkflow
from qnx_workbench.workflows.runs.preparing import PlannedRun, RunPreparer

_OPTIONS_WITH_ROWS = {"cwd", "fetch", "stdin", "timeout_s"}


@dataclass(frozen=True)
class RunPlanner:
    """Plans for every tool that runs a program."""

    host: Host
    targets: Registry
    builds: BuildWorkflow
    preparer: RunPreparer
    faults: FaultResolver
    secrets: Secrets

    async def plan(
        self, call: Call, given: RunArguments, verb: str, *, with_faults: bool = True
    ) -> Planned[PlannedRun]:
        """Returns the card, and the request that is run if the card is approved."""
        if call.by_agent and given.interactive:
            hint = "Leave it out, and give the program's input as `stdin`."
            raise invalid_argument("interactive", "only the person can type at a program", hint)
        arguments = expand(self.host.workspace, given.unattended() if call.by_agent else given)
        if given.launch is not None:
            # The session saw only the launch's name, and the card is about to show its environment.
            self.secrets.learn(arguments.model_dump(mode="json"))
        facts = [target_row(self.targets, arguments.target), ("Command", _command_line(arguments))]
        facts += [("Service", _command_line(service)) for service in arguments.services or ()]
        request = self._resolve(call, arguments, as_list(arguments.faults) if with_faults else [])
        request = _with_debugger(request, arguments) if with_faults else request
        facts += [("Probe", describe_probe(probe)) for probe in request.probes]
        facts += [("Breakpoint", trigger.label) for trigger in request.breakpoints]
        request, asked = _with_builds(request, arguments)
        builds = {}
        for key, wanted in asked.items():
            builds[key], rows = await self.builds.plan(wanted, request.target, for_card=call.shows_card)
            facts += [row for row in rows if row not in facts]
        facts += [row for faults in request.faults for row in describe_faults(faults)]
        workspace, files = self.host.workspace, dict[str, Path]()
        if arguments.files:
            named = await asyncio.to_thread(tuple, name_files(workspace, arguments.files))
            request = replace(request, files=named)
            files = await asyncio.to_thread(list_input_files, workspace, named)
        libraries = await self.preparer.find_libraries(request, files) if call.shows_card else []
        approved = await approve_files(call, [*_named_files(request), *libraries, *files.values()])
        inputs = inputs_of(workspace, approved)
        for build in builds.values():
            inputs |= build.inputs
        name = arguments.program or arguments.source or arguments.binary or arguments.remote_binary
        return Plan(
            summary=f"{f'Build and {verb.lower()}' if builds else verb} {name} on {arguments.target}",
            risk="change",
            builds=bool(builds),
            facts=(*facts, *self._other_rows(arguments, libraries, files)),
            inputs=inputs,
        ), PlannedRun(request, builds, approved)

    def _resolve(self, call: Call, arguments: RunArguments, faults: list[FaultArguments]) -> RunRequest:
        confined = call.by_agent and arguments.target == LOCAL
        for name in arguments.fetch or () if confined and arguments.cwd else ():
            self.host.workspace.resolve(f"{arguments.cwd}/{name}", "fetch")
        return RunRequest(
            target=arguments.target,
            main=self._program(arguments, arguments, Ready()),
            options=arguments,
            services=tuple(
                self._program(service, arguments, service.ready or Ready())
                for service in arguments.services or ()
            ),
            faults=tuple(self.faults.resolve(call, each, arguments.target, arguments.cwd) for each in faults),
            confined=confined,
        )

    def _program(self, given: ProgramArguments, main: RunArguments, ready: Ready) -> ProgramRequest:
        source = given.source if given.names_given else main.source
        binary = None if given.binary is None else self.host.workspace.resolve(given.binary, "binary")
        if binary:
            check_readable(binary)
        if given.remote_binary is not None:
            check_remote_binary(given.remote_binary, remote_roots(self.host))
        return ProgramRequest(
            source=source,
            program=given.program,
            binary=binary,
            remote_binary=given.remote_binary,
            args=tuple(given.args or ()),
            env=given.env or {},
            ready_path=ready.path,
            ready_name=ready.name,
            ready_port=ready.port,
            ready_output=ready.output,
            ready_timeout_s=ready.timeout_s,
        )

    def _other_rows(self, options: RunOptions, libraries: list[Path], files: dict[str, Path]) -> Facts:
        shorten = self.host.workspace.shorten
        uploads = (
            name if shorten(path) == name else f"{shorten(path)} as {name}" for name, path in files.items()
        )
        others = options.model_dump(
            include=RunOptions.model_fields.keys() - _OPTIONS_WITH_ROWS, exclude_defaults=True
        )
        rows = {
            "Libraries": ", ".join(dict.fromkeys(map(shorten, libraries))),
            "Directory": options.cwd,
            "As user": run_as.text if (run_as := self.host.configuration.run_as) else None,
            "Uploads": ", ".join(uploads),
            "Fetches": ", ".join(options.fetch or ()),
            "Input": options.stdin,
            "Options": ", ".join(f"{name}={json.dumps(value)}" for name, value in others.items()),
            "Deadline": f"{options.timeout_s:g} s",
        }
        return tuple((label, text) for label, text in rows.items() if text)


def _named_files(request: RunRequest) -> Iterator[Path]:
    """Yields the host's files that the request names itself. On `local` a remote_binary is one of them."""
    for program in request.programs:
        if program.binary:
            yield program.binary
        elif program.remote_binary and request.target == LOCAL and os.access(program.remote_binary, os.R_OK):
            yield from filter(Path.is_file, [Path(program.remote_binary).resolve()])
    yield from (faults.replay for faults in request.faults if faults.replay)


def _with_debugger(request: RunRequest, arguments: RunArguments) -> RunRequest:
    breakpoints = arguments.breakpoints if isinstance(arguments, StartArguments) else None
    if breakpoints and arguments.probes:
        raise invalid_argument("probes", "cannot be used with breakpoints", "Give one or the other.")
    return replace(
        request, probes=read_probes(arguments.probes or ()), breakpoints=read_triggers(breakpoints or ())
    )


def _with_builds(request: RunRequest, arguments: RunArguments) -> tuple[RunRequest, dict[str, BuildRequest]]:
    """Returns the request with each program's build named, and those builds. Equal ones are made once."""
    builds: dict[str, BuildRequest] = {}
    programs = []
    options = [None, *(service.build for service in arguments.services or ())]
    for program, own in zip(request.programs, options, strict=True):
        if (source := program.source) is not None:
            wanted = own.to_request(source) if own else _shared_build(arguments, source)
            of_source = [build for build in (*builds.values(), wanted) if build.path == source]
            program = replace(program, build_number=of_source.index(wanted))
            builds[program.build_key or source] = wanted
        programs.append(program)
    return replace(request, main=programs[0], services=tuple(programs[1:])), builds


def _shared_build(arguments: RunArguments, source: str) -> BuildRequest:
    """Returns the run's own build. A service with another source shares its flags, but not its file names."""
    request = (arguments.build or BuildOptions()).to_request(source)
    if arguments.source in (None, source):
        return request
    return replace(request, sources=(), output=None, build_dir=None)


def _command_line(program: ProgramArguments) -> str:
    name = program.binary or program.remote_binary or program.program or Path(program.source or "").stem
    settings = [f"{key}={shlex.quote(value)}" for key, value in (program.env or {}).items()]
    return " ".join([*settings, shlex.join([name or "(the project's program)", *(program.args or ())])])
