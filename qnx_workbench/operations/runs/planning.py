"""From a run's arguments to its request card, and to the request itself."""

import asyncio
import itertools
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.operations.builds import BuildOptions, build_for, plan_build
from qnx_workbench.operations.faults import plan_faults
from qnx_workbench.operations.runs.arguments import (
    ProgramArguments,
    RunArguments,
    ServiceArguments,
    check_relative_path,
    expand,
)
from qnx_workbench.runs.request import DEFAULT_READY_TIMEOUT_S, RunRequest, Service
from qnx_workbench.session.calls.operation import Call

MAX_FILES = 500


async def plan_run(call: Call, arguments: RunArguments, verb: str = "Run") -> Plan:
    workspace = call.host.workspace
    arguments, is_launch = expand(workspace, arguments), arguments.launch is not None
    if is_launch:
        # The session saw only the launch's name, and the card is about to show its environment.
        call.session.secrets.learn(arguments.model_dump(mode="json"))
    facts = [("Target", f"{arguments.target} ({call.bench.targets.address(arguments.target)})")]
    inputs: dict[str, str] = {}
    programs: list[ProgramArguments] = [arguments, *(arguments.services or ())]
    sources = list(dict.fromkeys(each.source for each in programs if each.source is not None))
    for program in programs:
        facts.append(("Command" if program is arguments else "Service", _command_line(program)))
        if program.binary is not None:
            binary = workspace.resolve(program.binary, "binary")
            inputs[workspace.shorten(binary)] = await _digest(call, binary)
        if program.remote_binary is not None:
            _check_remote(call, program.remote_binary)
    for source in sources:
        build_facts, build_inputs = await plan_build(
            call, source, _options(arguments, source), arguments.target
        )
        facts += [each for each in build_facts if each not in facts]
        inputs |= build_inputs
    files = await _list_files(workspace, arguments.files)
    for path in files.values():
        inputs[workspace.shorten(path)] = await _digest(call, Path(path))
    if arguments.faults:
        fault_facts, fault_inputs = await plan_faults(arguments.faults.to_request(call, arguments.target))
        facts += fault_facts
        inputs |= fault_inputs
    facts += _other_facts(call, arguments, files)
    name = arguments.program or arguments.source or arguments.binary or arguments.remote_binary
    return Plan(
        summary=f"{f'Build and {verb.lower()}' if sources else verb} {name} on {arguments.target}",
        risk="change",
        targets=(arguments.target,),
        builds=bool(sources),
        facts=tuple(facts),
        inputs=inputs,
    )


async def to_request(call: Call, arguments: RunArguments) -> RunRequest:
    """Builds what has to be built."""
    from qnx_workbench.builds.outputs.artifacts import pick_program

    workspace = call.host.workspace
    arguments = expand(workspace, arguments)
    builds: dict[str, BuildResult] = {}

    async def resolve(program: ProgramArguments) -> dict[str, Any]:
        binary = None
        if program.binary is not None:
            binary = str(workspace.resolve(program.binary, "binary"))
        elif program.remote_binary is None:
            source = program.source or arguments.source or ""
            if source not in builds:
                builds[source] = await build_for(call, source, _options(arguments, source), arguments.target)
            binary = pick_program(builds[source], program.program).path
        return {
            "binary": binary,
            "remote_binary": program.remote_binary,
            "args": tuple(program.args or ()),
            "env": program.env or {},
        }

    main = await resolve(arguments)
    services = [Service(**await resolve(each), **_readiness(each)) for each in arguments.services or ()]
    confined = call.by_agent and arguments.target == LOCAL
    for name in arguments.fetch or () if confined and arguments.cwd else ():
        workspace.resolve(f"{arguments.cwd}/{name}", "fetch")
    return RunRequest(
        **main,
        target=arguments.target,
        timeout_s=arguments.timeout_s,
        cwd=arguments.cwd,
        max_output_kb=arguments.max_output_kb,
        core_wait_s=arguments.core_wait_s,
        services=tuple(services),
        files=await _list_files(workspace, arguments.files),
        fetch=tuple(dict.fromkeys(arguments.fetch or ())),
        stdin=arguments.stdin,
        faults=arguments.faults.to_request(call, arguments.target) if arguments.faults else None,
        stop_on_deadlock=arguments.stop_on_deadlock,
        tty=arguments.tty,
        wait_for_children=arguments.wait_for_children,
        build=builds.get(arguments.source or ""),
        confined=confined,
    )


def _options(arguments: RunArguments, source: str) -> BuildOptions | None:
    """A service with no options of its own shares the flags, but not what names the main program's files."""
    for service in arguments.services or ():
        if service.build and service.source == source:
            return service.build
    if not arguments.build or arguments.source in (None, source):
        return arguments.build
    return arguments.build.model_copy(update={"sources": None, "output": None, "build_dir": None})


def _readiness(service: ServiceArguments) -> dict[str, Any]:
    ready = service.ready
    return {
        "ready_path": ready.path if ready else None,
        "ready_output": ready.output if ready else None,
        "ready_timeout_s": ready.timeout_s if ready else DEFAULT_READY_TIMEOUT_S,
    }


def _command_line(program: ProgramArguments) -> str:
    name = program.binary or program.remote_binary or program.program or Path(program.source or "").stem
    settings = [f"{key}={shlex.quote(value)}" for key, value in (program.env or {}).items()]
    return " ".join([*settings, shlex.join([name or "(the project's program)", *(program.args or ())])])


def _other_facts(call: Call, arguments: RunArguments, files: dict[str, str]) -> list[tuple[str, str]]:
    shorten = call.host.workspace.shorten
    uploads = [
        name if shorten(path) == name else f"{shorten(path)} as {name}" for name, path in files.items()
    ]
    rows = [
        ("Directory", arguments.cwd),
        ("As user", call.host.environment.get("QNX_MCP_RUN_AS")),
        ("Uploads", ", ".join(uploads)),
        ("Fetches", ", ".join(arguments.fetch or ())),
        ("Input", arguments.stdin),
        ("Deadline", f"{arguments.timeout_s:g} s"),
    ]
    return [(label, text) for label, text in rows if text]


def _check_remote(call: Call, path: str) -> None:
    from qnx_workbench.runs.remote_files import check_remote_binary, remote_roots

    check_remote_binary(path, remote_roots(call.host))


async def _digest(call: Call, path: Path) -> str:
    snapshots = call.bench.runs.snapshots
    return snapshots.known_digest(path) or await asyncio.to_thread(snapshots.digest, path)


async def _list_files(workspace: Workspace, files: list[str] | dict[str, str] | None) -> dict[str, str]:
    if not files:
        return {}
    found = await asyncio.to_thread(lambda: list(itertools.islice(_walk(workspace, files), MAX_FILES + 1)))
    if len(found) > MAX_FILES:
        raise invalid_argument("files", f"names over {MAX_FILES} files", "Upload one archive with file_put.")
    for name, _ in found:
        check_relative_path(name, "files")
    return dict(found)


def _walk(workspace: Workspace, files: list[str] | dict[str, str]) -> Iterator[tuple[str, str]]:
    """A listed file keeps its path in the workspace, so the program finds it as it would from there."""
    for name, given in files.items() if isinstance(files, dict) else ((None, each) for each in files):
        path = workspace.resolve(given, "files")
        if name is None:
            name = workspace.shorten(os.path.normpath(workspace.root / given))
            name = path.name if os.path.isabs(name) else name
        if path.is_file():
            yield name, str(path)
        elif not path.is_dir():
            raise WorkbenchError("file_not_found", f"files: there is no file {given}.", "Check the path.")
        for folder, folders, names in os.walk(path):
            folders[:] = sorted(each for each in folders if not each.startswith("."))
            for each in (Path(folder, each) for each in sorted(names)):
                if workspace.allows(each) and each.is_file():
                    yield os.path.normpath(f"{name}/{each.relative_to(path)}"), str(each.resolve())
