"""The arguments that name a program and how to run it, shared by every tool that runs one."""

import json
import re
from typing import Annotated, Any, Self, TypeVar

from pydantic import Field, ValidationError

from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.arguments import (
    ONE,
    ONE_OR_SEVERAL,
    OR_A_LIST,
    SEVERAL,
    Arguments,
    as_list,
    name_field,
)
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.operations.builds import BareBuildOptions, BuildOptions
from qnx_workbench.operations.debug_arguments import Probes, Triggers
from qnx_workbench.operations.fault_arguments import FaultArguments, PathOfRun, require_distinct
from qnx_workbench.runs.options import CommonOptions, RunOptions
from qnx_workbench.runs.request import DEFAULT_READY_TIMEOUT_S, check_relative_path, encoded
from qnx_workbench.session.calls.operation import TargetName
from qnx_workbench.workflows.runs.launches import find_launch, launch_refusal

MAX_ARGUMENT_BYTES = 64 * 1024
MAX_STDIN_BYTES = 1024 * 1024
MAX_SERVICES = 8
_TARGET_PATH = re.compile(r"(/[A-Za-z0-9._+-]+)+")
_NAME = re.compile(r"(?!/|.*\.\.)[ -~]{1,200}")
_PROGRAM_FIELDS = ("source", "binary", "remote_binary")
_Faults = Annotated[Annotated[FaultArguments, ONE] | Annotated[list[FaultArguments], SEVERAL], ONE_OR_SEVERAL]
_Paths = Annotated[Annotated[PathOfRun, ONE] | Annotated[list[PathOfRun], SEVERAL], ONE_OR_SEVERAL]


class Ready(Arguments):
    path: str | None = None
    name: str | None = None
    port: int | None = None
    output: str | None = None
    timeout_s: Annotated[float, Field(gt=0, le=300)] = DEFAULT_READY_TIMEOUT_S


class ProgramArguments(Arguments):
    source: str | None = None
    program: str | None = None
    binary: str | None = None
    remote_binary: str | None = None
    args: list[str] | None = None
    env: dict[str, str] | None = None

    @property
    def names_given(self) -> int:
        return sum(name is not None for name in (self.source, self.binary, self.remote_binary))


class ServiceArguments(ProgramArguments):
    ready: Ready | None = None
    build: BareBuildOptions | None = None


class WhatToRun(ProgramArguments):
    target: TargetName
    launch: str | None = Field(None, description="From qnx-workbench.toml")
    build: BuildOptions | None = None
    services: Annotated[list[ServiceArguments], Field(max_length=MAX_SERVICES)] | None = None
    files: list[str] | dict[str, str] | None = None


class RunArguments(RunOptions, WhatToRun):
    faults: _Faults | None = Field(None, json_schema_extra=OR_A_LIST)
    probes: Probes | None = None

    def unattended(self) -> Self:
        """Returns these arguments for a run at which nobody types, even if its launch is interactive."""
        return self.model_copy(update={"interactive": False})


class StartArguments(RunArguments):
    as_for_a_run = ("build", "services", "faults", "probes")

    timeout_s: Annotated[float, Field(gt=0, le=86400)] = 600
    max_output_kb: Annotated[int, Field(ge=1, le=65536)] = 1024
    breakpoints: Triggers | None = None


class SweepArguments(CommonOptions, WhatToRun):
    as_for_a_run = ("build", "services")

    path: _Paths = Field(json_schema_extra=OR_A_LIST)
    budget_s: Annotated[float, Field(gt=0, le=3600)] = 120
    hang_after_s: Annotated[float, Field(gt=0, le=3000)] | None = None
    stop_after: Annotated[int, Field(ge=1)] | None = Field(None, description="Requests, if it never ends")
    accepted: str | None = Field(None, description="A file of `accept` lines")
    real_writes: bool = Field(False, description="Altered writes reach the driver")
    scenario: str | None = Field(None, description="Try only this")

    def as_run(self) -> RunArguments:
        given = self.model_dump_json(exclude_unset=True, include=set(RunArguments.model_fields))
        return RunArguments.model_validate_json(given).unattended()


A = TypeVar("A", bound=RunArguments)


def expand(workspace: Workspace, arguments: A) -> A:
    """Returns the arguments with their launch filled in, checked as a whole. The call's own values win."""
    if arguments.launch is not None:
        arguments = _with_launch(workspace, arguments, arguments.launch)
    _check(arguments)
    return arguments


def _with_launch(workspace: Workspace, arguments: A, name: str) -> A:
    launch = find_launch(workspace, name)
    given: dict[str, Any] = arguments.model_dump(mode="json", exclude_unset=True, exclude_none=True)
    if given.keys() & _PROGRAM_FIELDS:
        raise invalid_argument("launch", "names the program itself", "Give a launch or a program, not both.")
    if isinstance(launch.get("env"), dict):
        given["env"] = launch["env"] | given.get("env", {})
    if isinstance(launch.get("build"), dict) and given.get("build", {}).keys() == {"variant"}:
        given["build"] = launch["build"] | given["build"]
    if "stdin" in launch | given and not _has_two_inputs(launch, given):
        given["interactive"] = False  # The input that one of them gives takes the place of the keyboard.
    try:
        return type(arguments).model_validate_json(json.dumps(launch | given | {"launch": None}, default=str))
    except ValidationError as error:
        first = error.errors()[0]
        problem = "unknown key" if first["type"] == "extra_forbidden" else first["msg"]
        raise launch_refusal(workspace, name, name_field(first["loc"]), problem) from error


def _has_two_inputs(*tables: dict[str, Any]) -> bool:
    return any("stdin" in table and table.get("interactive") for table in tables)


def _check(arguments: RunArguments) -> None:
    if arguments.names_given != 1:
        problem = "give exactly one of source, binary, remote_binary and launch"
        raise invalid_argument(
            "binary", problem, "To build and run a file or a project, pass it as `source`."
        )
    check_program(arguments, "")
    for index, service in enumerate(arguments.services or ()):
        _check_service(service, arguments, f"services.{index}.")
    sources = [program.source for program in (arguments, *(arguments.services or ()))]
    if arguments.build and not any(sources):
        raise invalid_argument("build", "needs a source to build", "Pass `source`, or leave `build` out.")
    if arguments.cwd not in (None, "/"):
        check_plain_path(arguments.cwd or "", "cwd")
    if arguments.cwd and arguments.files:
        hint = "Leave `cwd` out to get a private working directory, or place the files with file_put."
        raise invalid_argument("files", "cannot be put in a directory that is not the run's own", hint)
    if paths := [faults.path for faults in as_list(arguments.faults)]:
        require_distinct(paths, "faults")
    for name in arguments.fetch or ():
        check_relative_path(name, "fetch")
    if arguments.interactive and arguments.stdin is not None:
        hint = "Leave `stdin` out to type at the program, or `interactive` to give it that text."
        raise invalid_argument("interactive", "cannot be used with stdin", hint)
    if len(encoded(arguments.stdin or "", "stdin")) > MAX_STDIN_BYTES:
        raise invalid_argument("stdin", "is over 1 MiB", "Pass large input with `files`.")


def _check_service(service: ServiceArguments, main: RunArguments, prefix: str) -> None:
    named = service.names_given
    if named > 1 or (named == 0 and not (service.program and main.source)):
        hint = "A service is a `program` of the run's source, or has its own source, binary or remote_binary."
        raise invalid_argument(f"{prefix}program", "does not name one program", hint)
    check_program(service if named else service.model_copy(update={"source": main.source}), prefix)
    if service.build and named and service.source is None:
        hint = "Give the service's `source` or `program`, or leave its `build` out."
        raise invalid_argument(f"{prefix}build", "needs a source to build", hint)
    if service.ready and service.ready.path is not None:
        check = check_plain_path if service.ready.path.startswith("/") else check_relative_path
        check(service.ready.path, f"{prefix}ready.path")
    if service.ready and service.ready.name is not None and not _NAME.fullmatch(service.ready.name):
        hint = "Give it as name_attach gets it. For a resource manager's path, use `path`."
        raise invalid_argument(f"{prefix}ready.name", f"{service.ready.name[:80]!r} is not a name", hint)
    if service.ready and service.ready.port is not None and not 0 < service.ready.port < 1 << 16:
        raise invalid_argument(f"{prefix}ready.port", "is not a TCP port", "Give a number from 1 to 65535.")
    if service.ready and not any(service.ready.model_dump(exclude={"timeout_s"}).values()):
        hint = "Give the `path` it creates, the `name` it attaches, its TCP `port` or the `output` it prints."
        raise invalid_argument(f"{prefix}ready", "is empty", hint)


def check_program(program: ProgramArguments, prefix: str) -> None:
    if program.program is not None and program.source is None:
        hint = "Pass the project as `source`, or the executable as `binary`."
        raise invalid_argument(f"{prefix}program", "chooses among what `source` builds", hint)
    if program.remote_binary is not None:
        check_plain_path(program.remote_binary, f"{prefix}remote_binary")
    env = program.env or {}
    for name in env:
        if not name or "=" in name:
            raise invalid_argument(f"{prefix}env", f"{name!r} is not a variable's name", "Leave out the `=`.")
    for field, texts in (
        ("args", program.args or []),
        ("env", [f"{key}={item}" for key, item in env.items()]),
    ):
        if any("\0" in text for text in texts):
            raise invalid_argument(prefix + field, "holds a NUL", "Pass binary data with `files`.")
        if sum(len(encoded(text, prefix + field)) + 1 for text in texts) > MAX_ARGUMENT_BYTES:
            raise invalid_argument(
                prefix + field, "is over 64 KiB", "Pass large input with `stdin` or `files`."
            )


def check_plain_path(path: str, field: str) -> None:
    if len(path) > 256 or not _TARGET_PATH.fullmatch(path) or {".", ".."} & set(path.split("/")):
        hint = "Use an absolute path of letters, digits and ._+- with no //, . or .. and no final slash."
        raise invalid_argument(field, f"{path!r} is not a path on the target", hint)
