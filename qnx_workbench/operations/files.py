"""The tools that copy and list files on a target."""

import contextlib
import posixpath
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import Field

from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import ApprovedFiles
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.results.files import FileFetched, FileListing, FileSent
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.operations.cards import approve_files, inputs_of, target_row
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, operation
from qnx_workbench.targets import listing, paths, transfers
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.target import Target

MEGABYTE = 1024 * 1024
Megabytes = Annotated[int, Field(ge=1, le=1024)]


def _check_path(call: Call, target: str, path: str, field: str, *, root_allowed: bool = False) -> None:
    """Checks a path on a target. On `local` it may hold any character, as the workspace's name may."""
    paths.check_target_path(path, field, plain=call.by_agent and target != LOCAL, root_allowed=root_allowed)


class PutArguments(OnTarget):
    local_path: str
    remote_path: str
    mode: str = Field("0644", pattern=r"^0[0-7]{3}$")
    overwrite: bool = False
    max_mb: Megabytes = 64


class GetArguments(OnTarget):
    remote_path: str
    local_path: str | None = None
    overwrite: bool = False
    max_mb: Megabytes = 16


class ListArguments(OnTarget):
    path: str
    max_entries: int = Field(200, ge=1, le=1000)


@dataclass(frozen=True)
class Upload:
    """A checked file_put. `root` is the folder that the destination must stay below."""

    arguments: PutArguments
    source: Path
    root: str
    approved: ApprovedFiles | None


@dataclass(frozen=True)
class FileTools:
    """Copies files to and from a target, and lists its folders."""

    host: Host
    targets: Registry

    async def plan_put(self, call: Call, given: PutArguments) -> Planned[Upload]:
        _check_path(call, given.target, given.remote_path, "remote_path")
        if given.target == LOCAL:
            root = paths.local_writable_root(self.host, given.remote_path, by_agent=call.by_agent)
        else:
            root = paths.writable_root(given.remote_path)
        source = self.host.workspace.resolve(given.local_path, "local_path")
        transfers.refuse_large(source, given.max_mb * MEGABYTE)
        shown, approved = self.host.workspace.shorten(source), await approve_files(call, [source])
        return Plan(
            summary=f"Copy {shown} to {given.target}:{given.remote_path}",
            risk="destroy" if given.overwrite else "change",
            facts=(
                target_row(self.targets, given.target),
                ("From", f"{shown} ({source.stat().st_size} bytes)"),
                ("To", f"{given.remote_path}, mode {given.mode}"),
                ("If it exists", "replace it" if given.overwrite else "refuse"),
            ),
            inputs=inputs_of(self.host.workspace, approved),
        ), Upload(given, source, root, approved)

    @operation("file_put", "Copy a file to a target", "destructive", plan=plan_put)
    async def put(self, call: Call, upload: Upload) -> FileSent:
        """Copy a workspace file to below /tmp or /data on a target, verified and atomically."""
        given = upload.arguments
        async with self.targets.using(given.target, "file_put") as target:
            # While the call waited for the target, the file may have grown or given way to a link.
            source = self.host.workspace.resolve(str(upload.source), "local_path")
            transfers.refuse_large(source, given.max_mb * MEGABYTE)
            return await transfers.put_file(
                target,
                source,
                given.remote_path,
                root=upload.root,
                mode=given.mode,
                overwrite=given.overwrite,
                approved=upload.approved,
            )

    async def plan_get(self, call: Call, given: GetArguments) -> Planned[tuple[GetArguments, Path | None]]:
        _check_path(call, given.target, given.remote_path, "remote_path")
        workspace, destination = self.host.workspace, None
        if given.local_path is not None:
            destination = workspace.resolve(given.local_path, "local_path")
            transfers.refuse_existing(destination, overwrite=given.overwrite)
        replaces = given.overwrite and destination is not None
        return Plan(
            summary=f"Fetch {given.target}:{given.remote_path}",
            risk="destroy" if replaces else "change",
            facts=(
                target_row(self.targets, given.target),
                ("From", given.remote_path),
                ("To", workspace.shorten(destination) if destination else "the workbench's state folder"),
                ("If it exists", "replace it" if replaces else "refuse"),
            ),
        ), (given, destination)

    @operation("file_get", "Fetch a file from a target", "additive", plan=plan_get)
    async def get(self, call: Call, resolved: tuple[GetArguments, Path | None]) -> FileFetched:
        """Fetch a file from a target, verified. Up to 64 KiB of UTF-8 also comes back as text."""
        given, named = resolved
        async with self.targets.using(given.target, "file_get") as target:
            self._check_readable(call, target, given.remote_path, "remote_path")
            with contextlib.ExitStack() as on_failure:
                if named:
                    destination = self.host.workspace.resolve(str(named), "local_path")
                else:
                    folder = make_private_directory(
                        self.host.locations.session / "fetched" / secrets.token_hex(6)
                    )
                    on_failure.callback(folder.rmdir)
                    destination = folder / posixpath.basename(given.remote_path)
                fetched = await transfers.get_file(
                    target,
                    given.remote_path,
                    destination,
                    overwrite=given.overwrite,
                    max_bytes=given.max_mb * MEGABYTE,
                )
                on_failure.pop_all()
        if not named:
            destination.chmod(0o600)
        return fetched

    async def plan_list(self, call: Call, given: ListArguments) -> Planned[ListArguments]:
        _check_path(call, given.target, given.path, "path", root_allowed=True)
        return Plan(summary=f"List {given.target}:{given.path}", risk="read"), given

    @operation("file_list", "List a directory on a target", "read_only", plan=plan_list, idempotent=True)
    async def list_folder(self, call: Call, given: ListArguments) -> FileListing:
        """List a directory on a target, sorted by name."""
        async with self.targets.using(given.target, "file_list") as target:
            self._check_readable(call, target, given.path, "path")
            return await listing.list_directory(target, given.path, given.max_entries)

    def _check_readable(self, call: Call, target: Target, path: str, field: str) -> None:
        if target.name == LOCAL:
            paths.local_readable(self.host, path, field, scratch=target.scratch, by_agent=call.by_agent)
