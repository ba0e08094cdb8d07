"""Puts a program on a target, with its libraries and its input."""

import asyncio
import hashlib
import posixpath
import secrets
import time
from dataclasses import dataclass, replace
from pathlib import Path

from qnx_workbench.host.activity import current_activity, report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import make_private_directory
from qnx_workbench.host.link_records import LinkRecords
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.runs import DeployedFile, RunAs, RunRecord
from qnx_workbench.platforms.linux import toolchain as linux_toolchain
from qnx_workbench.platforms.qnx import toolchain as qnx_toolchain
from qnx_workbench.runs import remote_files
from qnx_workbench.runs.kept_binaries import KeptBinaries
from qnx_workbench.runs.libraries import Surroundings
from qnx_workbench.runs.packages import MAX_WARNINGS, Package, make_package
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

_TOOLCHAINS = {"qnx": qnx_toolchain, "linux": linux_toolchain}


@dataclass(frozen=True, kw_only=True)
class Staged:
    """A program that is ready to start."""

    site: RunnerFacts
    record: RunRecord
    package: Package | None
    start: RunnerFrame


class Stager:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.snapshots = KeptBinaries()
        self._working_files: dict[str, dict[str, DeployedFile]] = {}

    async def stage(
        self,
        site: RunnerFacts,
        request: RunRequest,
        program: ProgramRequest,
        name: str,
        *,
        main: RunRecord | None,
        detached: bool,
    ) -> Staged:
        """`program` is the request itself, or else a service of `main`."""
        run_id = f"r-{secrets.token_hex(6)}"
        directory = self._host.locations.session / "runs" / run_id
        try:
            return await self._stage(site, request, program, name, main, detached, directory)
        except BaseException as error:
            delete_directories([str(directory)])
            if isinstance(error, OSError):
                message = f"Cannot keep the run in {directory.parent}: {error.strerror}."
                raise WorkbenchError("deploy_failed", message, "Free some space there.") from error
            raise

    async def upload(self, site: RunnerFacts, package: Package, *, again: bool = False) -> None:
        # The program goes last, since the runner takes it as a sign that all of the package is there.
        for files in (package.uploads, {package.binary.remote_path: package.binary}):
            lacking = {path: file for path, file in files.items() if again or path not in site.uploaded}
            await upload_files(site.link, lacking)
            site.uploaded |= dict.fromkeys(lacking)
        if len(site.uploaded) > MAX_REMEMBERED_UPLOADS:
            site.uploaded.clear()

    async def _stage(
        self,
        site: RunnerFacts,
        request: RunRequest,
        program: ProgramRequest,
        name: str,
        main: RunRecord | None,
        detached: bool,
        directory: Path,
    ) -> Staged:
        target, activity = site.link.target, current_activity.get()
        identity = run_as(self._host.environment, root_login=target.uid == 0)
        package = remote_sha256 = None
        if program.binary:
            package = await self._package(site, request, program, name, directory)
            await check_loader_paths(site.link, package)
            await self.upload(site, package)
            remote_path = package.binary.remote_path
        else:
            remote_path, remote_sha256 = await self._examine(site, request, program.remote_binary or "")
            make_private_directory(directory)
        if request.confined and request.cwd:
            remote_files.check_confined(self._host, target, request.cwd, "cwd")
        remote_directory = f"{target.scratch}/runs/{directory.name}"
        waits_s = sum(each.ready_timeout_s for each in request.services)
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
            deadline_s=request.timeout_s + (waits_s + SERVICE_MARGIN_S if main else 0),
            remote_path=remote_path,
            remote_directory=remote_directory,
            working_directory=main.working_directory if main else request.cwd or f"{remote_directory}/work",
            directory=str(directory),
            binary=package.binary if package else None,
            libraries=package.libraries if package else (),
            remote_sha256=remote_sha256,
            run_as=RunAs(*identity) if identity else None,
            detached=detached,
            service_of=main.run_id if main else None,
            fetch=() if main else request.fetch,
            stop_on_deadlock=request.stop_on_deadlock,
            tty=request.tty,
            wait_for_children=request.wait_for_children or main is not None,
            env=tuple(f"{name}={value}" for name, value in program.env.items()),
        )
        input_path = None if main else await self._upload_inputs(site, request, record)
        if package:
            package = await self._upload_working_files(site, request, record, package)
        start = await start_frame(site, request, program, record, package, input_path)
        return Staged(site=site, record=record, package=package, start=start)

    async def _package(
        self, site: RunnerFacts, request: RunRequest, program: ProgramRequest, name: str, directory: Path
    ) -> Package:
        target = site.link.target
        toolchain = _TOOLCHAINS[target.os]
        around = Surroundings(
            workspace=self._host.workspace,
            records=LinkRecords(self._host.locations.cache),
            conventions=toolchain.CONVENTIONS,
            system_folders=await toolchain.find_library_folders(self._host, target.arch, target.release),
            library_path=program.env.get("LD_LIBRARY_PATH", ""),
            files={posixpath.normpath(name): source for name, source in request.files.items()},
            has_own_directory=request.cwd is None,
        )
        return await make_package(
            self.snapshots, around, target, program, name=name, into=directory / "bin", cwd=request.cwd
        )

    async def _examine(self, site: RunnerFacts, request: RunRequest, path: str) -> tuple[str, str]:
        if request.confined:
            remote_files.check_confined(self._host, site.link.target, path, "remote_binary")
        return await remote_files.examine_remote_binary(
            site.link, path, remote_files.remote_roots(self._host)
        )

    async def _upload_working_files(
        self, site: RunnerFacts, request: RunRequest, record: RunRecord, package: Package
    ) -> Package:
        """The call's `files` win, and then the first to come of the programs that share the directory."""
        directory = record.working_directory
        given = [posixpath.normpath(f"{directory}/{name}") for name in request.files]
        wanted = working_files(package, directory, given)
        if not wanted:
            return package
        placed = self._working_files.setdefault(directory, {})
        if len(self._working_files) > MAX_REMEMBERED_DIRECTORIES:
            del self._working_files[next(iter(self._working_files))]
        await upload_files(site.link, {path: file for path, file in wanted.items() if path not in placed})
        clashes = (
            f"{posixpath.relpath(path, directory)} in the working directory is {placed[path].original}, "
            f"and not {file.original}."
            for path, file in wanted.items()
            if placed.setdefault(path, file).sha256 != file.sha256
        )
        return replace(package, warnings=(*package.warnings, *clashes)[:MAX_WARNINGS])

    async def _upload_inputs(self, site: RunnerFacts, request: RunRequest, record: RunRecord) -> str | None:
        """Returns the path of standard input."""
        for name, source in request.files.items():
            report_progress(f"Uploading {name} to {record.target}")
            digest = await asyncio.to_thread(self.snapshots.digest, Path(source))
            mode = 0o755 if Path(source).stat().st_mode & 0o100 else 0o644
            remote_path = posixpath.join(record.working_directory, name)
            await remote_files.upload(site.link, remote_path, digest, Path(source), mode)
        if request.stdin is None:
            return None
        data, path = request.stdin.encode(), f"{record.remote_directory}/stdin"
        await remote_files.upload(site.link, path, hashlib.sha256(data).hexdigest(), data, 0o600)
        return path
