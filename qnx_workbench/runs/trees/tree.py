"""A mirror of host paths on one target, and the start of a program from its place there."""

import contextlib
import hashlib
import os
import posixpath
import re
import secrets
import shutil
import time
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.host.activity import current_activity
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.results.runs import DeployedFile, RunAs, RunRecord
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.packages import Package, ProgramFiles
from qnx_workbench.runs.prepared import as_deploy_failure
from qnx_workbench.runs.remote_files import check_loader_paths
from qnx_workbench.runs.staging import Staged, Stager
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.runs.trees.sending import ROOT, Sent, TreeFile, held_tree
from qnx_workbench.runs.worlds import NeutrinoUse, World
from qnx_workbench.targets.privileges import run_as
from qnx_workbench.targets.target import Target

OTHER_LIBRARIES = Path("/.libraries")
"""The place in a tree of libraries that are not the workspace's, such as the SDP's."""


@dataclass(frozen=True, kw_only=True)
class TreeContents:
    """What a tree is to hold, by the host's paths. `copies` is a folder of the host for the programs."""

    programs: Mapping[Path, ProgramFiles]
    files: Mapping[Path, TreeFile]
    folders: Collection[Path]
    copies: Path
    link: Path | None = None
    """A host folder that programs reach by its absolute path. A target that lacks it is lent a link."""
    gone: Collection[Path] = ()
    """Files and folders to remove first, from a tree that others share."""


@dataclass(frozen=True, kw_only=True)
class TreeCommand:
    """A command for a tree. Its words and variables have host paths, which are rewritten."""

    argv: Sequence[str]
    """The first word is one of the tree's programs or scripts, or else a path on the target."""
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    others: Sequence[Path] = ()
    """The tree's programs that it may start. Their libraries are found too, and their crashes explained."""


@dataclass(frozen=True)
class Tree:
    """A tree that is up to date on its target."""

    host: Host
    runs: Supervisor
    stager: Stager
    folder: str
    packages: Mapping[Path, Package]
    roots: Sequence[Path]
    """The host's folders whose paths are rewritten."""
    sent: Sent
    files: Mapping[Path, TreeFile]

    @property
    def target(self) -> Target:
        return self.stager.channel.target

    def path(self, path: Path) -> str:
        return f"{self.folder}/{ROOT}{path}"

    def with_target_paths(self, text: str) -> str:
        """Rewrites each host path in a text, also after an option as in `-I/path` or `--in=/path`."""
        roots = "|".join(re.escape(str(root)) for root in self.roots)
        pattern = rf"(?<![\w./-])(-[A-Za-z]|file://)?(?=({roots})(?![\w.+-]))"
        return re.sub(pattern, lambda found: f"{found[0]}{self.folder}/{ROOT}", text) if roots else text

    def with_host_paths(self, text: str) -> str:
        return text.replace(f"{self.folder}/{ROOT}/", "/")

    async def start(self, staged: Staged, shims: Sequence[str], world: str | None = None) -> Run:
        """Starts what `stage` gave, behind the launcher `shims`. Runs of one `world` exchange messages."""
        run_id = staged.record.run_id
        try:
            served = await World.of(self.target, world or run_id, shims, staged.neutrino)
            return await self.runs.start(staged, served.launcher)
        finally:
            self.runs.abandon(run_id)

    async def stage(self, command: TreeCommand, options: RunOptions) -> Staged:
        """Returns a command ready for `start`, as a run that screens see only once it is shown."""
        first = Path(command.argv[0])
        packages = [
            self.packages[path] for path in dict.fromkeys((first, *command.others)) if path in self.packages
        ]
        directory = self.runs.folder / f"r-{secrets.token_hex(6)}"
        files = list(dict.fromkeys(file for each in packages for file in (each.binary, *each.libraries)))
        with as_deploy_failure(directory):
            files = await in_thread_to_the_end(lambda: _link_into(directory, files))
        binary = files.pop(0) if first in self.packages else None
        env = {name: self.with_target_paths(value) for name, value in command.env.items()}
        # The target's own LD_LIBRARY_PATH must stay, since QNX finds its system's libraries through it.
        folders = [posixpath.dirname(path) for package in packages for path in package.uploads]
        folders += filter(None, env.pop("LD_LIBRARY_PATH", "").split(":"))
        path, *args = map(self.with_target_paths, command.argv)
        activity, target = current_activity.get(), self.target
        identity = run_as(self.host.configuration, root_login=target.uid == 0)
        record = RunRecord(
            run_id=directory.name,
            target=target.name,
            os=target.os,
            arch=target.arch,
            program=first.name,
            args=tuple(args),
            started_at=time.time(),
            started_by=activity.actor_name if activity else "the workbench",
            call_id=activity.call_id if activity else None,
            deadline_s=options.timeout_s,
            remote_path=binary.remote_path if binary else path,
            remote_directory=f"{target.scratch}/runs/{directory.name}",
            working_directory=self.path(command.cwd),
            directory=str(directory),
            binary=binary,
            libraries=tuple(files),
            run_as=RunAs(*identity) if identity else None,
            stop_on_deadlock=options.stop_on_deadlock,
            wait_for_children=options.wait_for_children,
            env=tuple(f"{name}={value}" for name, value in env.items()),
            in_tree=True,
        )
        fields = await self.stager.start_fields(record, options)
        fields += [("arg", record.remote_path), ("library_path", ":".join(dict.fromkeys(folders)) or None)]
        neutrino = max((package.neutrino for package in packages), default=NeutrinoUse.NONE)
        staged = Staged(
            stager=self.stager,
            record=record,
            package=packages[0] if binary else None,
            fields=tuple(fields),
            neutrino=neutrino,
            placed={},
            labels=[],
        )
        return staged.using(neutrino)


def tree_folder(host: Host, runs: Supervisor, target: Target, name: str) -> str:
    """Returns the folder of the tree `name`. It is among the programs, since it is pruned as they are."""
    identity = run_as(host.configuration, root_login=target.uid == 0)
    key = os.fsencode(repr((runs.channel(target).owner, target.name, name, identity)))
    return f"{target.scratch}/apps/{hashlib.sha256(key).hexdigest()[:16]}"


@contextlib.asynccontextmanager
async def open_tree(
    host: Host, runs: Supervisor, target: Target, name: str, contents: TreeContents, *, exact: bool
) -> AsyncIterator[Tree]:
    """Brings the tree `name` up to date, and keeps it for as long as this is entered.

    With `exact`, all else in it is removed, so nobody else may be using it.
    """
    stager, folder = runs.stager_for(target), tree_folder(host, runs, target, name)
    identity = run_as(host.configuration, root_login=target.uid == 0)
    files, packages = dict(contents.files), {}
    for path, program in contents.programs.items():
        with as_deploy_failure(contents.copies):
            package = await program.package(target, path.name, contents.copies / secrets.token_hex(6), None)
        packages[path] = _place(host, package, path, f"{folder}/{ROOT}", files)
    uid, gid = identity or (None, None)
    link = str(contents.link) if contents.link else None
    fields = [("exact", exact), ("link", link), ("uid", uid), ("gid", gid)]
    fields += [("gone", f".{path}") for path in contents.gone]
    async with held_tree(stager.channel, folder, files, contents.folders, fields) as sent:
        for package in packages.values():
            await check_loader_paths(stager.channel, package)
        roots = [
            *host.workspace.roots,
            *(path.parent for path in packages if not host.workspace.allows(path)),
        ]
        yield Tree(host, runs, stager, folder, packages, roots, sent, files)


def _place(host: Host, package: Package, program: Path, root: str, files: dict[Path, TreeFile]) -> Package:
    """Returns the package with each file at its own place below `root`, and adds those to `files`."""

    def placed(file: DeployedFile, place: Path) -> DeployedFile:
        files[place] = TreeFile(Path(file.snapshot), file.sha256, os.path.getsize(file.snapshot), 0o755)
        return replace(file, remote_path=f"{root}{place}")

    def library(file: DeployedFile, name: str) -> DeployedFile:
        original = Path(file.original)
        return placed(file, (original.parent if host.workspace.allows(original) else OTHER_LIBRARIES) / name)

    named = (library(file, posixpath.basename(path)) for path, file in package.uploads.items())
    return replace(
        package,
        binary=placed(package.binary, program),
        libraries=tuple(library(file, file.name) for file in package.libraries),
        uploads={file.remote_path: file for file in named},
    )


def _link_into(directory: Path, files: Sequence[DeployedFile]) -> list[DeployedFile]:
    """Gives a run its own names for the copies, which its crash report needs after the call has ended."""
    make_private_directory(directory)
    linked = []
    for number, file in enumerate(files):
        snapshot = directory / "bin" / str(number) / Path(file.snapshot).name
        make_private_directory(snapshot.parent)
        try:
            os.link(file.snapshot, snapshot)
        except OSError:  # The file system has no hard links.
            shutil.copyfile(file.snapshot, snapshot)
        linked.append(replace(file, snapshot=str(snapshot)))
    return linked
