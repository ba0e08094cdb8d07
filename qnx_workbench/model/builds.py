"""Builds and what they make."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from qnx_workbench.model.targets import Arch, Os

System = Literal["auto", "qcc", "gcc", "make", "cmake", "meson", "autotools"]
"""`qcc` and `gcc` mean the same in a request: run the platform's compiler on source files."""

Variant = Literal["debug", "release", "asan", "ubsan", "tsan", "coverage"]

DEFAULT_TIMEOUT_S = 300


@dataclass(frozen=True, kw_only=True)
class BuildRequest:
    """A build as the caller wrote it. Nothing in it has been checked."""

    path: str
    system: System = "auto"
    variant: Variant | None = None
    sources: tuple[str, ...] | None = None
    output: str | None = None
    cflags: tuple[str, ...] | None = None
    ldflags: tuple[str, ...] | None = None
    make_args: tuple[str, ...] | None = None
    preset: str | None = None
    toolchain_file: str | None = None
    cache: Mapping[str, str] = field(default_factory=dict)
    build_dir: str | None = None
    timeout_s: float = DEFAULT_TIMEOUT_S


@dataclass(frozen=True, slots=True, kw_only=True)
class Remark:
    file: str | None
    line: int | None
    column: int | None
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Fixit:
    line: int
    column: int
    replace_with: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnostic:
    file: str | None
    line: int | None
    column: int | None
    severity: Literal["error", "warning", "note"]
    message: str
    option: str | None
    source: Literal["gcc-json", "gcc-text", "linker", "toolchain"]
    function: str | None = None
    notes: tuple[Remark, ...] | None = None
    fixits: tuple[Fixit, ...] | None = None
    hint: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Artifact:
    path: str
    arch: Arch | None
    type: Literal["executable", "shared-object-or-pie"]
    interpreter: str | None
    qnx: bool | None
    debug_info: bool
    build_id: str | None
    size: int

    @property
    def is_program(self) -> bool:
        """Whether it can be run, unlike a shared library."""
        return self.type == "executable" or self.interpreter is not None

    def suits(self, os: Os, arch: Arch) -> bool:
        """Whether it may be for this system. A static program or a library does not say."""
        return self.arch == arch and self.qnx in (None, os == "qnx")


@dataclass(frozen=True, slots=True, kw_only=True)
class Outdated:
    """A binary that the build left older than one of its sources."""

    path: str
    source: str
    through: str | None = None
    """The library or object file that is too old, if the binary itself is not."""


@dataclass(frozen=True, kw_only=True)
class Linking:
    """What a build knew of one binary that the binary does not say. Paths are absolute."""

    directory: str | None = None
    """Where its link command ran. None if that command is not known."""
    taken: Mapping[str, str] = field(default_factory=dict)
    """The shared libraries that the command led to, by the names that the loader knows them by."""
    is_complete: bool = False
    """True if whatever else it needs came from the compiler's own folders."""
    searched_folders: tuple[str, ...] = ()
    build_folders: tuple[str, ...] = ()
    """For a program of make or CMake: where the build ran, and then the project's folder."""
    built_libraries: tuple[str, ...] = ()
    """For such a program: the shared libraries that the build left, with their links and copies."""
    linked_names: tuple[str, ...] = ()
    """For such a program: the libraries that any binary of the build needs. They are seldom plugins."""


@dataclass(frozen=True, kw_only=True)
class Compilation:
    """What a build saw of its sources. Paths are real, and times are nanoseconds since the epoch."""

    started_ns: int = 0
    changed_at: Mapping[str, int] = field(default_factory=dict)
    """The ctime of each source and header when the build began."""
    sources: frozenset[str] = frozenset()
    """The sources that it certainly compiled. make and CMake do not tell."""
    objects: tuple[str, ...] = ()
    """The object files and archives that it may have linked, some of them left by earlier builds."""
    unsettled_until: Mapping[str, int] = field(default_factory=dict)
    """For a file that was saved while a build ran, when that build ended."""
    may_have_stale_headers: bool = False
    """True if its objects are out of sight on a target, where a Makefile may not track their headers."""


class CompileCommand(TypedDict):
    """How one source is compiled, as compile_commands.json says it."""

    directory: str
    file: str
    arguments: list[str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Step:
    argv: tuple[str, ...]
    exit_code: int | None
    timed_out: bool
    duration_s: float
    output: str


@dataclass(frozen=True, kw_only=True)
class BuildResult:
    system: str
    arch: Arch
    directory: str
    duration_s: float
    error_count: int
    warning_count: int
    diagnostics: tuple[Diagnostic, ...]
    artifacts: tuple[Artifact, ...]
    steps: tuple[Step, ...]
    warning: str | None = None
    os: Os | None = None
    built_on: str | None = None
    """The target that compiled, when the host could not."""
    outdated: tuple[Outdated, ...] | None = None
    """Binaries that are older than their sources. They are not among the artifacts."""
    host_neutrino: bool | None = None
    """True if a build for Linux used the workbench's own versions of QNX's headers and message passing."""
    variant: Variant | None = None
    build_dir: str | None = None
    """The folder below which its object files lie, if it keeps any."""


@dataclass(frozen=True, kw_only=True)
class Program:
    label: str
    kind: Literal["source", "project", "launch"]
    arguments: Mapping[str, Any]
    """Its arguments for deploy_and_run, which also needs a target."""
    needs_build: bool | None = None
    """True for a project whose programs only a build can tell."""


@dataclass(frozen=True, kw_only=True)
class Programs:
    programs: tuple[Program, ...]
    warning: str | None = None


@dataclass(frozen=True, kw_only=True)
class LastRun:
    arguments: Mapping[str, Any] | None
    """As the person gave them, with `target`. None if they have run nothing in this workspace."""
    withheld: tuple[str, ...] = ()
    """What `arguments` lacks because it held a secret, such as `env API_TOKEN`."""
    background: bool | None = None
    """True if `run_start` started it."""


@dataclass(frozen=True, kw_only=True)
class LaunchSaved:
    name: str
    path: str
    withheld: tuple[str, ...] = ()
    """What the launch lacks because it held a secret, such as `env API_TOKEN`."""


SKIP_STATUS = 77
"""The status by which a test says that it is skipped, unless its runner knows another."""
EACH_CASE = "<case>"
"""In the name of a test that stands for all the cases of a program: the place of a case's name."""


@dataclass(frozen=True, kw_only=True)
class DeclaredTest:
    """A test as a build system declares it. Paths are the host's."""

    name: str
    runner: Literal["ctest", "meson", "automake"] | None = None
    """Whose rules judge it. None for a program that nothing declares as a test."""
    argv: tuple[str, ...]
    cwd: str
    env: Mapping[str, str] = field(default_factory=dict)
    timeout_s: float | None = None
    has_usual_timeout: bool = False
    """True if `timeout_s` is only its runner's default."""
    labels: tuple[str, ...] = ()
    disabled: bool = False
    expects_failure: bool = False
    pass_status: int = 0
    skip_status: int | None = None
    pass_patterns: tuple[str, ...] = ()
    """CMake's regular expressions, as are the next two."""
    fail_patterns: tuple[str, ...] = ()
    skip_patterns: tuple[str, ...] = ()
    is_tap: bool = False
    required_files: tuple[str, ...] = ()
    is_serial: bool = False
    locks: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    """The names of the tests that must end first."""
    fixtures: tuple[str, ...] = ()
    """Those that it needs. It may also set some up, or clean some up."""
    sets_up: tuple[str, ...] = ()
    cleans_up: tuple[str, ...] = ()
    file: str | None = None
    line: int | None = None
    on_host: bool = False
    """True for a check of the build itself, which runs no program of the target's. `env` is then whole."""
    problem: str | None = None
    """Why it cannot be run on a target."""
