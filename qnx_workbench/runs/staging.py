"""Puts a program on a target, with its libraries and its input."""

import hashlib
import posixpath
import secrets
import time
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.activity import current_activity, report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.run_results import DeployedFile, RunAs, RunRecord
from qnx_workbench.runs import remote_files
from qnx_workbench.runs.packages import MAX_WARNINGS, Package
from qnx_workbench.runs.prepared import PreparedRun
from qnx_workbench.runs.records import delete_directories
from qnx_workbench.runs.request import ProgramRequest, RunRequest
from qnx_workbench.runs.start import RunnerFacts, start_frame
from qnx_workbench.runs.uploading import check_loader_paths, upload_files, working_files
from qnx_workbench.targets.privileges import run_as
from qnx_workbench.targets.runner.frames import RunnerFrame

MAX_REMEMBERED_UPLOADS = 2000
MAX_REMEMBERED_DIRECTORIES = 100
# How long a service may outlive its program's deadline when no workbench is there to stop it.
SERVICE_MARGIN_S = 30


@dataclass(frozen=True, kw_only=True)
class Staged:
    """A program that is ready to start."""

    facts: RunnerFacts
    record: RunRecord
    package: Package | None
    start: RunnerFrame


class Stager:
    """Uploads a prepared program and its input, and makes its record and its start frame."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._working_files: dict[str, dict[str, DeployedFile]] = {}

    async def stage(
        self,
        facts: RunnerFacts,
        prepared: PreparedRun,
        program: ProgramRequest,
        name: str,
        *,
        main: RunRecord | None,
        detached: bool,
    ) -> Staged:
        """Uploads one program: the request's own, or else a service of `main`."""
        run_id = f"r-{secrets.token_hex(6)}"
        directory = self._host.locations.session / "runs" / run_id
        try:
            return await self._stage(facts, prepared, program, name, main, detached, directory)
        except BaseException as error:
            delete_directories([str(directory)])
            if isinstance(error, OSError):
                message = f"Cannot keep the run in {directory.parent}: {error.strerror}."
                raise WorkbenchError("deploy_failed", message, "Free some space there.") from error
            raise

    async def upload(self, facts: RunnerFacts, package: Package, *, again: bool = False) -> None:
        # The program goes last, since the runner takes it as a sign that all of the package is there.
        for files in (package.uploads, {package.binary.remote_path: package.binary}):
            lacking = {path: file for path, file in files.items() if again or path not in facts.uploaded}
            await upload_files(facts.channel, lacking)
            facts.uploaded |= dict.fromkeys(lacking)
        if len(facts.uploaded) > MAX_REMEMBERED_UPLOADS:
            facts.uploaded.clear()

    async def _stage(
        self,
        facts: RunnerFacts,
        prepared: PreparedRun,
        program: ProgramRequest,
        name: str,
        main: RunRecord | None,
        detached: bool,
        directory: Path,
    ) -> Staged:
        target, activity, request = facts.channel.target, current_activity.get(), prepared.request
        options = request.options
        identity = run_as(self._host.configuration, root_login=target.uid == 0)
        package = remote_sha256 = None
        if files := prepared.programs.get(program):
            package = await files.package(target, name, directory / "bin", options.cwd)
            await check_loader_paths(facts.channel, package)
            await self.upload(facts, package)
            remote_path = package.binary.remote_path
        else:
            remote_path, remote_sha256 = await self._examine(facts, request, program.remote_binary or "")
            if prepared.approved and target.kind == "local":
                prepared.approved.check(Path(remote_path), remote_sha256)
            make_private_directory(directory)
        if request.confined and options.cwd:
            remote_files.check_confined(self._host, target, options.cwd, "cwd")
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
            service_of=main.run_id if main else None,
            fetch=() if main else tuple(dict.fromkeys(options.fetch or ())),
            stop_on_deadlock=options.stop_on_deadlock,
            tty=options.tty,
            wait_for_children=options.wait_for_children or main is not None,
            env=tuple(f"{name}={value}" for name, value in program.env.items()),
        )
        input_path = None if main else await self._upload_inputs(facts, prepared, record)
        if package:
            package = await self._upload_working_files(facts, prepared, record, package)
        start = await start_frame(facts, options, program, record, package, input_path)
        return Staged(facts=facts, record=record, package=package, start=start)

    async def _examine(self, facts: RunnerFacts, request: RunRequest, path: str) -> tuple[str, str]:
        if request.confined:
            remote_files.check_confined(self._host, facts.channel.target, path, "remote_binary")
        return await remote_files.examine_remote_binary(
            facts.channel, path, remote_files.remote_roots(self._host)
        )

    async def _upload_working_files(
        self, facts: RunnerFacts, prepared: PreparedRun, record: RunRecord, package: Package
    ) -> Package:
        """The call's `files` win, and then the first to come of the programs that share the directory."""
        directory = record.working_directory
        given = [posixpath.normpath(f"{directory}/{name}") for name in prepared.files]
        wanted = working_files(package, directory, given)
        if not wanted:
            return package
        placed = self._working_files.setdefault(directory, {})
        if len(self._working_files) > MAX_REMEMBERED_DIRECTORIES:
            del self._working_files[next(iter(self._working_files))]
        await upload_files(facts.channel, {path: file for path, file in wanted.items() if path not in placed})
        clashes = (
            f"{posixpath.relpath(path, directory)} in the working directory is {placed[path].original}, "
            f"and not {file.original}."
            for path, file in wanted.items()
            if placed.setdefault(path, file).sha256 != file.sha256
        )
        return replace(package, warnings=(*package.warnings, *clashes)[:MAX_WARNINGS])

    async def _upload_inputs(
        self, facts: RunnerFacts, prepared: PreparedRun, record: RunRecord
    ) -> str | None:
        """Uploads the call's `files` and its standard input, and returns the latter's path."""
        for name, file in prepared.files.items():
            report_progress(f"Uploading {name} to {record.target}")
            mode = 0o755 if file.copy.stat().st_mode & 0o100 else 0o644
            remote_path = posixpath.join(record.working_directory, name)
            await remote_files.upload(facts.channel, remote_path, file.sha256, file.copy, mode)
        stdin = prepared.request.options.stdin
        if stdin is None:
            return None
        data, path = stdin.encode(), f"{record.remote_directory}/stdin"
        await remote_files.upload(facts.channel, path, hashlib.sha256(data).hexdigest(), data, 0o600)
        return path
