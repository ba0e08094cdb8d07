"""Files and processes on a target."""

import asyncio
import contextlib
import posixpath
import secrets
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from qnx_workbench.host.files import make_private_directory, sha256_of
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.files import FileFetched, FileListing, FileSent
from qnx_workbench.model.targets import LOCAL, ProcessStopped
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName
from qnx_workbench.targets import listing, paths, signalling, transfers
from qnx_workbench.targets.target import Target

MEGABYTE = 1024 * 1024
CARD_LOOKUP_S = 10
Megabytes = Annotated[int, Field(ge=1, le=1024)]


def _where(call: Call, name: str) -> tuple[str, str]:
    return "Target", f"{name} ({call.bench.targets.address(name)})"


def _check_path(call: Call, target: str, path: str, field: str, *, root_allowed: bool = False) -> None:
    """On `local` a path is the host's own, and the workspace's name may hold any character."""
    paths.check_target_path(path, field, plain=call.by_agent and target != LOCAL, root_allowed=root_allowed)


def _check_readable(call: Call, target: Target, path: str, field: str) -> None:
    if target.name == LOCAL:
        paths.local_readable(call.host, path, field, scratch=target.scratch, by_agent=call.by_agent)


class PutArguments(Arguments):
    target: TargetName
    local_path: str
    remote_path: str
    mode: str = Field("0644", pattern=r"^0[0-7]{3}$")
    overwrite: bool = False
    max_mb: Megabytes = 64


def _check_put(call: Call, arguments: PutArguments) -> tuple[Path, str]:
    """The source, and the root that the destination is below."""
    _check_path(call, arguments.target, arguments.remote_path, "remote_path")
    if arguments.target == LOCAL:
        root = paths.local_writable_root(call.host, arguments.remote_path, by_agent=call.by_agent)
    else:
        root = paths.writable_root(arguments.remote_path)
    source = call.host.workspace.resolve(arguments.local_path, "local_path")
    transfers.refuse_large(source, arguments.max_mb * MEGABYTE)
    return source, root


async def _plan_put(call: Call, arguments: PutArguments) -> Plan:
    source, _ = _check_put(call, arguments)
    shown = call.host.workspace.shorten(source)
    return Plan(
        summary=f"Copy {shown} to {arguments.target}:{arguments.remote_path}",
        risk="destroy" if arguments.overwrite else "change",
        targets=(arguments.target,),
        facts=(
            _where(call, arguments.target),
            ("From", f"{shown} ({source.stat().st_size} bytes)"),
            ("To", f"{arguments.remote_path}, mode {arguments.mode}"),
            ("If it exists", "replace it" if arguments.overwrite else "refuse"),
        ),
        inputs={str(source): await asyncio.to_thread(sha256_of, source)},
    )


async def _put(call: Call, arguments: PutArguments) -> FileSent:
    async with call.bench.targets.using(arguments.target, "file_put") as target:
        source, root = _check_put(call, arguments)
        return await transfers.put_file(
            target,
            source,
            arguments.remote_path,
            root=root,
            mode=arguments.mode,
            overwrite=arguments.overwrite,
        )


class GetArguments(Arguments):
    target: TargetName
    remote_path: str
    local_path: str | None = None
    overwrite: bool = False
    max_mb: Megabytes = 16


def _check_get(call: Call, arguments: GetArguments) -> Path | None:
    _check_path(call, arguments.target, arguments.remote_path, "remote_path")
    if arguments.local_path is None:
        return None
    destination = call.host.workspace.resolve(arguments.local_path, "local_path")
    transfers.refuse_existing(destination, overwrite=arguments.overwrite)
    return destination


async def _plan_get(call: Call, arguments: GetArguments) -> Plan:
    destination = _check_get(call, arguments)
    replaces = arguments.overwrite and destination is not None
    return Plan(
        summary=f"Fetch {arguments.target}:{arguments.remote_path}",
        risk="destroy" if replaces else "change",
        targets=(arguments.target,),
        facts=(
            _where(call, arguments.target),
            ("From", arguments.remote_path),
            (
                "To",
                call.host.workspace.shorten(destination) if destination else "the workbench's state folder",
            ),
            ("If it exists", "replace it" if replaces else "refuse"),
        ),
    )


async def _get(call: Call, arguments: GetArguments) -> FileFetched:
    async with call.bench.targets.using(arguments.target, "file_get") as target:
        _check_readable(call, target, arguments.remote_path, "remote_path")
        with contextlib.ExitStack() as on_failure:
            if not (destination := _check_get(call, arguments)):
                folder = make_private_directory(
                    call.host.locations.session / "fetched" / secrets.token_hex(6)
                )
                on_failure.callback(folder.rmdir)
                destination = folder / posixpath.basename(arguments.remote_path)
            fetched = await transfers.get_file(
                target,
                arguments.remote_path,
                destination,
                overwrite=arguments.overwrite,
                max_bytes=arguments.max_mb * MEGABYTE,
            )
            on_failure.pop_all()
    if arguments.local_path is None:
        destination.chmod(0o600)
    return fetched


class ListArguments(Arguments):
    target: TargetName
    path: str
    max_entries: int = Field(200, ge=1, le=1000)


async def _plan_list(call: Call, arguments: ListArguments) -> Plan:
    _check_path(call, arguments.target, arguments.path, "path", root_allowed=True)
    return Plan(summary=f"List {arguments.target}:{arguments.path}", risk="read", targets=(arguments.target,))


async def _list(call: Call, arguments: ListArguments) -> FileListing:
    async with call.bench.targets.using(arguments.target, "file_list") as target:
        _check_readable(call, target, arguments.path, "path")
        return await listing.list_directory(target, arguments.path, arguments.max_entries)


class ProcessStopArguments(Arguments):
    target: TargetName
    pid: int = Field(ge=1, le=2**31 - 1)
    signal: Literal["TERM", "INT", "HUP", "QUIT", "USR1", "USR2", "KILL"] = "TERM"
    grace_s: float = Field(2, ge=0, le=60)
    kill_after_grace: bool = False


def _out_of_reach(call: Call, arguments: ProcessStopArguments) -> bool:
    confined = call.by_agent and arguments.target == LOCAL
    return confined and arguments.pid not in call.bench.runs.started_pids(LOCAL)


async def _plan_stop(call: Call, arguments: ProcessStopArguments) -> Plan:
    then = f", then SIGKILL after {arguments.grace_s:g} s" if arguments.kill_after_grace else ""
    facts = [_where(call, arguments.target), ("Signal", f"SIG{arguments.signal}{then}")]
    inputs = {}
    # A pid means nothing to the person, and may pass to another process while they decide.
    if (
        call.by_agent
        and call.session.gate.level(arguments.target) == "ask"
        and not _out_of_reach(call, arguments)
    ):
        with contextlib.suppress(WorkbenchError, TimeoutError):
            async with asyncio.timeout(CARD_LOOKUP_S):
                target = await call.bench.targets.connect(arguments.target)
                process = await signalling.examine(target, arguments.pid, precisely=False)
            who = process.identity
            facts += [("Program", who.real_path or who.name), ("Command", who.args or "")]
            inputs["process"] = process.born
    return Plan(
        summary=f"Send SIG{arguments.signal} to process {arguments.pid} on {arguments.target}",
        risk="destroy",
        targets=(arguments.target,),
        facts=tuple(facts),
        inputs=inputs,
    )


async def _stop(call: Call, arguments: ProcessStopArguments) -> ProcessStopped:
    if _out_of_reach(call, arguments):
        message = f"The workbench did not start process {arguments.pid}, and on local agents stop no other."
        raise WorkbenchError("process_not_allowed", message, "Ask the person to stop it.")
    async with call.bench.targets.using(arguments.target, "process_stop") as target:
        process = await signalling.examine(target, arguments.pid)
        signalling.refuse_protected(process, anywhere=not call.by_agent)
        return await signalling.stop_process(
            target,
            process,
            arguments.signal,
            grace_s=arguments.grace_s,
            kill_after_grace=arguments.kill_after_grace,
        )


OPERATIONS = (
    Operation(
        name="file_put",
        title="Copy a file to a target",
        description="Copy a workspace file to below /tmp or /data on a target, verified and atomically.",
        arguments=PutArguments,
        result=FileSent,
        plan=_plan_put,
        execute=_put,
        annotation="destructive",
    ),
    Operation(
        name="file_get",
        title="Fetch a file from a target",
        description="Fetch a file from a target, verified. Up to 64 KiB of UTF-8 also comes back as text.",
        arguments=GetArguments,
        result=FileFetched,
        plan=_plan_get,
        execute=_get,
        annotation="additive",
    ),
    Operation(
        name="file_list",
        title="List a directory on a target",
        description="List a directory on a target, sorted by name.",
        arguments=ListArguments,
        result=FileListing,
        plan=_plan_list,
        execute=_list,
        annotation="read_only",
        idempotent=True,
    ),
    Operation(
        name="process_stop",
        title="Signal a process",
        description="Signal a process whose program is below /tmp or /data, and wait for it to end.",
        arguments=ProcessStopArguments,
        result=ProcessStopped,
        plan=_plan_stop,
        execute=_stop,
        annotation="destructive",
        idempotent=True,
    ),
)
