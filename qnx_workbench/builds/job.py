"""One build in progress: the commands that it has run, what they said, and what it saw of its sources."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from qnx_workbench.builds.diagnostics.hints import LICENCE_HINT
from qnx_workbench.builds.diagnostics.parsing import LICENCE_FAILURE, parse_diagnostics, unplaced
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.builds.project.tree import find_objects
from qnx_workbench.builds.sites.site import Site, Transcript
from qnx_workbench.builds.variants import VariantFlags
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.context import Host
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.builds import Compilation, CompileCommand, Diagnostic, Outdated, Step

STEP_OUTPUT_CHARACTERS = 3000
PROGRESS_INTERVAL_S = 0.2
MAX_SEARCHED_LINES = 500

_STATUS_REPORT = re.compile(
    r"g?make(\[\d+\])?: (\*\*\*|Leaving|Entering|Target)|ninja: build stopped"
    r"|fix-it:|FAILED: |cc: \S+ (error|caught signal) \d"
)
_COMPLAINT = re.compile(
    r"(?<![\w/.=-])(\w*(error|exception)|fatal|failed|cannot|denied|not found|no such)(?![\w/-]|\.\w)",
    re.IGNORECASE,
)
_COUNTED = re.compile(r"\[ *\d+(%|/\d+)\] .*")
_COMPILING = re.compile(r" -c (?:.* )?(\S+\.(?:c|cc|cpp|cxx))(?: |$)")
KEPT_EDITS = 1000
_EDITS = StoredFormat(1, lambda fields: dict(fields["until"]))
_OF_CODE = tuple("chitCHIT")  # How its suffixes begin. They cover .cpp, .hxx, .inl, .tcc and the rest.


class StepFailed(Exception):
    """The last step of a build ended with a status other than zero."""


@dataclass
class BuildCommand:
    """One command of a build. `directories` are where the relative names in its output may start from."""

    argv: tuple[str, ...]
    directories: tuple[Path, ...]
    output: str = ""
    exit_code: int | None = None
    duration_s: float = 0
    is_compiler: bool = False
    """The workbench ran the compiler itself, not through a build tool."""

    def as_step(self) -> Step:
        return Step(
            argv=self.argv,
            exit_code=self.exit_code,
            timed_out=self.exit_code is None,
            duration_s=round(self.duration_s, 3),
            output=self.output[-STEP_OUTPUT_CHARACTERS:],
        )

    def diagnostics(self, licence_statuses: range) -> list[Diagnostic]:
        """Parses the output, which blocks. A failed command always gives an error, whatever it printed."""
        found = parse_diagnostics(self.output, self.directories)
        if self.is_compiler:
            # The interface's name for these, whatever form the compiler printed them in.
            found = [replace(one, source="gcc-json") if one.source == "gcc-text" else one for one in found]
        said = _telling_lines(self.output)
        if self.exit_code in licence_statuses and not LICENCE_FAILURE.search(self.output):
            failure = unplaced(f"Status {self.exit_code} means that the licence check failed. {said}")
            found.insert(0, replace(failure, hint=LICENCE_HINT))
        if self.exit_code and not any(problem.severity == "error" for problem in found):
            program = Path(self.argv[0]).name
            found.append(unplaced(f"{program} ended with status {self.exit_code}. {said}".strip()))
        return found


def _telling_lines(output: str) -> str:
    """The last line that speaks of a failure, or else the last lines, without make's report of the status."""
    lines = [line.strip() for line in output.strip().split("\n")[-MAX_SEARCHED_LINES:]]
    own = [line for line in lines if line and not _STATUS_REPORT.match(line)] or lines
    complaints = [line for line in own if _COMPLAINT.search(line[:1000])]
    return complaints[-1][:400] if complaints else " / ".join(own[-3:])[-400:]


@dataclass(frozen=True, kw_only=True)
class HostNeutrino:
    """How a build for Linux uses native/neutrino. Paths are those of the site.

    A build system either passes the flags, or runs its compilers through `wrap` and `search_path`.
    """

    key: str
    """It changes with the library and the compiler. Objects made under another key, or none, must go."""
    folder: str
    compile_flags: tuple[str, ...]
    c_flags: tuple[str, ...]
    """More for C, which C++ does not take."""
    link_flags: tuple[str, ...]
    """They go last."""

    def wrap(self, driver: Sequence[str]) -> tuple[str, ...]:
        """Returns a compiler's command that adds whichever of the flags each of its runs needs."""
        return f"{self.folder}/with-neutrino", *driver

    def search_path(self, *, replaces_host_compilers: bool) -> str:
        """Returns the start of a PATH on which the platform's compilers are wrapped.

        With `replaces_host_compilers`, gcc and g++ stand for a cross build's own.
        """
        return f"{self.folder}/cross:" * replaces_host_compilers + f"{self.folder}/bin"


@dataclass
class Job:
    """What a build system works with: it runs its commands through this, and notes here what it learns."""

    host: Host
    site: Site
    inputs: Inputs = field(default_factory=Inputs)
    commands: list[BuildCommand] = field(default_factory=list)
    compilation: Compilation = field(default_factory=Compilation)
    folder: Path | None = None
    """The folder that is locked for this build."""
    build_dir: Path | None = None
    """The folder below which its objects lie. It is `folder`, unless the build system says otherwise."""
    variant: VariantFlags = field(default_factory=VariantFlags)
    neutrino: HostNeutrino | None = None
    """The library that every compile and link must use, if the project needs it."""
    compile_commands: list[CompileCommand] | None = None
    """How it compiles each source. With None, the compile_commands.json in `build_dir` says."""
    outdated: list[Outdated] = field(default_factory=list)
    outputs: set[str] = field(default_factory=set)
    """The names of the files that it is known to write, or whose dates it sets."""
    held: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    """The build's locks, which last until its caller has copied what it made."""
    _reported_at: float = 0

    async def begin(self) -> None:
        """Notes the sources' times, so that a crash shows the lines that were compiled, and sends them."""
        inputs, started_ns, stamps = self.inputs, time.time_ns(), self.inputs.real_stamps.items()
        code = ((path, stamp[3]) for path, stamp in stamps if path.rpartition(".")[2].startswith(_OF_CODE))
        self.compilation = Compilation(started_ns=started_ns, changed_at=await asyncio.to_thread(dict, code))
        await self.site.send(map(Path, inputs.stamps | inputs.libraries), folders=inputs.folders)

    def note_edits(self) -> None:
        """Notes the files that were saved during this build or an earlier one. This blocks.

        An object made meanwhile may hold the old text, yet be newer than the file and outlast many builds.
        """
        path, times = self.host.locations.cache / "edited-during-builds.json", self.compilation.changed_at
        edits = _EDITS.load(path) or {}
        if edited := [name for name in times if _change_time(name) != times[name]]:
            edits |= dict.fromkeys(edited, time.time_ns())
            latest = dict(sorted(edits.items(), key=lambda edit: edit[1])[-KEPT_EDITS:])
            with contextlib.suppress(OSError):
                _EDITS.save(path, {"until": latest})
        self.compilation = replace(self.compilation, unsettled_until=edits)

    async def note_objects(self, folders: Iterable[Path] = ()) -> None:
        """Notes the objects and archives that may have been linked: among the inputs, and below `folders`."""
        given = [path for path in self.inputs.stamps | self.inputs.libraries if path.endswith((".o", ".a"))]
        found = await asyncio.to_thread(list, map(str, find_objects(folders)))
        self.compilation = replace(self.compilation, objects=tuple(dict.fromkeys(given + found)))

    async def run(
        self,
        argv: Sequence[str],
        *,
        cwd: Path,
        env: Mapping[str, str] | None = None,
        also_in: Sequence[Path] = (),
        is_compiler: bool = False,
    ) -> str:
        """Runs a step and returns its output, whose relative names start from `cwd` or from `also_in`."""
        command = BuildCommand(tuple(argv), (cwd, *also_in), is_compiler=is_compiler)
        self.commands.append(command)
        transcript, started = Transcript(self._show_progress), time.monotonic()
        try:
            env = {**self.variant.environment, **(env or {})}
            command.exit_code = await self.site.run(argv, cwd=cwd, env=env, transcript=transcript)
        finally:
            command.duration_s = time.monotonic() - started
            command.output = self.site.with_host_paths(transcript.text)
        if command.exit_code != 0:
            raise StepFailed
        return command.output

    async def ask(self, *argv: str) -> str:
        """What a command at the site prints, whatever its status. It is no step of the build."""
        transcript = Transcript()
        await self.site.run(argv, cwd=self.host.workspace.root, env={}, transcript=transcript)
        return transcript.text.strip()

    def _show_progress(self, line: str) -> None:
        now = time.monotonic()
        if now - self._reported_at < PROGRESS_INTERVAL_S:
            return
        if _COUNTED.match(line):
            report_progress(line[:200])
        elif found := _COMPILING.search(line[:4000]):
            report_progress(f"Compiling {Path(found[1]).name}")
        else:
            return
        self._reported_at = now


def _change_time(path: str) -> int | None:
    try:
        return os.stat(path).st_ctime_ns
    except OSError:
        return None
