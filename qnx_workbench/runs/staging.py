"""Puts a program on a target, with its libraries and its input."""

import hashlib
import itertools
import posixpath
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.activity import current_activity, report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.results.runs import DeployedFile, RunAs, RunRecord
from qnx_workbench.runs.options import RunOptions
from qnx_workbench.runs.packages import MAX_WARNINGS, Package
from qnx_workbench.runs.placeholders import fill_placeholders
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.runs.remote_files import (
    check_confined,
    check_loader_paths,
    examine_remote_binary,
    remote_roots,
    upload,
    upload_files,
)
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.worlds import NeutrinoUse
from qnx_workbench.targets.privileges import run_as
from qnx_workbench.targets.runner.channel import RunnerChannel
from qnx_workbench.targets.runner.frames import PROTOCOL_VERSION, FrameField, RunnerFrame

MAX_REMEMBERED_UPLOADS = 2000
# How long a service may outlive its program's deadline when no workbench is there to stop it.
SERVICE_MARGIN_S = 30


@dataclass(frozen=True, kw_only=True)
class Staged:
    """A program that is ready to start."""

    stager: "Stager"
    record: RunRecord
    package: Package | None
    fields: tuple[FrameField, ...]
    """Those of its start frame, but for its arguments."""
    neutrino: NeutrinoUse
    placed: dict[str, DeployedFile]
    """The libraries in the working directory, which a program shares with its services."""
    labels: list[str]
    """The labels of the program and of its services so far, in a list that they share."""

    @property
    def start(self) -> RunnerFrame:
        arguments = (("arg", word) for word in self.record.args)
        return RunnerFrame.of("start", (*self.fields, *arguments), PROTOCOL_VERSION)

    def among(self, pids: Mapping[str, int | None], neutrino: NeutrinoUse) -> "Staged":
        """Returns it with what only its whole run tells: the services' `pids`, and the use of the library."""
        record = replace(self.record, args=fill_placeholders(self.record.args, pids))
        return replace(self, record=record).using(neutrino)

    def using(self, neutrino: NeutrinoUse) -> "Staged":
        is_unenforced = neutrino == NeutrinoUse.UNENFORCED
        record = replace(self.record, host_neutrino=bool(neutrino), has_unenforced_calls=is_unenforced)
        return replace(self, record=record)

    def waiting_for_debugger(self) -> "Staged":
        return replace(self, fields=(*self.fields, ("debugged", True)))


class Stager:
    """Uploads prepared programs over one connection, and remembers what that target already has."""

    def __init__(self, host: Host, channel: RunnerChannel) -> None:
        self.channel = channel
        self._host = host
        self._uploaded: set[str] = set()
        self._system_files: dict[str, str] = {}
        """Where the libraries that the target lacked were last put, by their digests."""
        self._core_directories: tuple[str, ...] | None = None

    async def upload(self, package: Package, *, again: bool = False) -> None:
        # The program goes last, since the runner takes it as a sign that all of the package is there.
        for files in (package.uploads, {package.binary.remote_path: package.binary}):
            lacking = {path: file for path, file in files.items() if again or path not in self._uploaded}
            await upload_files(self.channel, {path: self._as_copy(file) for path, file in lacking.items()})
            self._system_files |= {file.sha256: path for path, file in lacking.items() if file.from_sdp}
            self._uploaded.update(lacking)
        if len(self._uploaded) > MAX_REMEMBERED_UPLOADS:
            self._uploaded.clear()

    def _as_copy(self, file: DeployedFile) -> DeployedFile:
        """Has the target copy a library from an earlier package, since a sanitizer's has megabytes."""
        return replace(file, remote_path=self._system_files.get(file.sha256, file.remote_path))

    async def stage(
        self,
        prepared: PreparedRun,
        program: ProgramRequest,
        name: str,
        directory: Path,
        *,
        service_of: Staged | None,
        detached: bool,
    ) -> Staged:
        """Uploads one program, and makes its record and its start frame. `directory` is the host's."""
        target, activity, request = self.channel.target, current_activity.get(), prepared.request
        main, placed = (service_of.record, service_of.placed) if service_of else (None, {})
        options, labels = request.options, service_of.labels if service_of else []
        labels.append(next(free for free in numbered(name) if free not in labels))
        identity = run_as(self._host.configuration, root_login=target.uid == 0)
        package = remote_sha256 = None
        if files := prepared.programs.get(program):
            package = await files.package(target, name, directory / "bin", options.cwd)
            await check_loader_paths(self.channel, package)
            await self.upload(package)
            remote_path, neutrino = package.binary.remote_path, package.neutrino
        else:
            path, roots = program.remote_binary or "", remote_roots(self._host)
            if request.confined:
                check_confined(self._host, target, path, "remote_binary")
            remote_path, remote_sha256, neutrino = await examine_remote_binary(self.channel, path, roots)
            if prepared.approved and target.kind == "local":
                prepared.approved.check(Path(remote_path), remote_sha256)
            make_private_directory(directory)
        if request.confined and options.cwd:
            check_confined(self._host, target, options.cwd, "cwd")
        remote_directory = f"{target.scratch}/runs/{directory.name}"
        waits_s = sum(service.ready_timeout_s for service in request.services)
        record = RunRecord(
            run_id=directory.name,
            target=target.name,
            os=target.os,
            arch=target.arch,
            program=name,
            args=program.args,
            started_at=time.time(),
            started_by=activity.actor_name if activity else "the workbench",
            call_id=activity.call_id if activity else None,
            deadline_s=options.timeout_s + (waits_s + SERVICE_MARGIN_S if main else 0),
            remote_path=remote_path,
            remote_directory=remote_directory,
            working_directory=main.working_directory if main else options.cwd or f"{remote_directory}/work",
            directory=str(directory),
            binary=package.binary if package else None,
            libraries=package.libraries if package else (),
            remote_sha256=remote_sha256,
            run_as=RunAs(*identity) if identity else None,
            detached=detached,
            in_sweep=request.in_sweep,
            service_of=main.run_id if main else None,
            fetch=() if main else tuple(dict.fromkeys(options.fetch or ())),
            stop_on_deadlock=options.stop_on_deadlock,
            tty=options.tty or options.interactive,
            label=labels[-1] if request.services else None,
            wait_for_children=options.wait_for_children or main is not None,
            env=tuple(f"{name}={value}" for name, value in program.env.items()),
        )
        input_path = None if main else await self._upload_inputs(prepared, record)
        if package:
            package = await self._upload_working_files(prepared, record.working_directory, package, placed)
        fields: list[FrameField] = [
            *await self.start_fields(record, options),
            ("app", package.folder if package else None),
            ("library_path", package.folder if package and package.libraries else None),
            ("arg", program.remote_binary or remote_path),
            ("own_cwd", options.cwd is None),
            ("stdin", input_path),
            ("interactive", options.interactive and not main),
            ("await_output", program.ready_output or None),
        ]
        helpers = prepared.files.values() if target.os == "linux" else ()
        return Staged(
            stager=self,
            record=record,
            package=package,
            fields=tuple(fields),
            neutrino=max([neutrino, *(file.neutrino for file in helpers)]),
            placed=placed,
            labels=labels,
        )

    async def start_fields(self, record: RunRecord, options: RunOptions) -> list[FrameField]:
        """Returns the fields of a start frame that follow from a record, its options and the target."""
        target, dumper = self.channel.target, self.channel.target.system.dumper
        if dumper and self._core_directories is None:
            self._core_directories = dumper.core_directories((await target.platform.describe()).dumper_args)
        return [
            ("directory", record.remote_directory),
            ("path", record.remote_path),
            *(("env", setting) for setting in record.env),
            ("cwd", record.working_directory),
            ("deadline_ms", round(record.deadline_s * 1000)),
            ("core_wait_ms", round(options.core_wait_s * 1000)),
            ("max_output", options.max_output_kb * 1024),
            ("detached", record.detached),
            ("tty", record.tty),
            ("wait_for_children", record.wait_for_children),
            ("uid", record.run_as.uid if record.run_as else None),
            ("gid", record.run_as.gid if record.run_as else None),
            ("preload", await target.native("preload")),
            ("scratch", target.scratch),
            ("owner", self.channel.owner),
            ("logs", target.log_directory),
            ("env", f"QNX_WORKBENCH_SLOG2_DIR={target.log_directory}"),
            *(("core_directory", folder) for folder in self._core_directories or ()),
        ]

    async def _upload_working_files(
        self, prepared: PreparedRun, directory: str, package: Package, placed: dict[str, DeployedFile]
    ) -> Package:
        """Puts libraries in the working directory, unless the call's `files` or `placed` have their paths."""
        given = [posixpath.normpath(f"{directory}/{name}") for name in prepared.files]
        paths = {posixpath.normpath(f"{directory}/{at}"): file for at, file in package.working_files.items()}
        wanted = {path: file for path, file in paths.items() if not _clashes(path, given)}
        await upload_files(self.channel, {path: file for path, file in wanted.items() if path not in placed})
        clashes = (
            f"{posixpath.relpath(path, directory)} in the working directory is {placed[path].original}, "
            f"and not {file.original}."
            for path, file in wanted.items()
            if placed.setdefault(path, file).sha256 != file.sha256
        )
        return replace(package, warnings=(*package.warnings, *clashes)[:MAX_WARNINGS])

    async def _upload_inputs(self, prepared: PreparedRun, record: RunRecord) -> str | None:
        """Uploads the call's `files` and its standard input, and returns the path of the input."""
        for name, file in prepared.files.items():
            report_progress(f"Uploading {name} to {record.target}")
            mode = 0o755 if file.copy.stat().st_mode & 0o100 else 0o644
            remote_path = posixpath.join(record.working_directory, name)
            await upload(self.channel, remote_path, file.sha256, file.copy, mode)
        stdin = prepared.request.options.stdin
        if stdin is None:
            return None
        data, path = stdin.encode(), f"{record.remote_directory}/stdin"
        await upload(self.channel, path, hashlib.sha256(data).hexdigest(), data, 0o600)
        return path


def numbered(name: str) -> Iterator[str]:
    """Yields NAME, NAME-2, NAME-3 and so on."""
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def _clashes(path: str, taken: list[str]) -> bool:
    """Returns whether `path` is one of `taken`, or lies below or above one."""
    return any(f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/") for other in taken)
