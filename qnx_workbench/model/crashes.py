"""Crash reports."""

from dataclasses import dataclass, field
from typing import Literal

Phase = Literal["before_main", "loading_library", "unloading_library", "exit", "signal_handler"]


@dataclass(frozen=True, slots=True, kw_only=True)
class SourceLine:
    line: int
    text: str
    current: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Variable:
    name: str
    type: str | None
    value: str | None
    arg: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class Frame:
    level: int
    function: str | None
    file: str | None
    line: int | None
    address: str | None
    library: str | None
    # From a factory, so that it is sent even when None: qnx-mcp's clients read it in every frame.
    fullname: str | None = field(default_factory=lambda: None)
    user_code: bool = False
    source: tuple[SourceLine, ...] | None = None
    locals: tuple[Variable, ...] | None = None
    folded: int | None = None
    """How many frames of a recursion were left out after this one."""
    library_offset: str | None = None
    """Where a frame with no symbol lies in its library: what addr2line takes."""

    @property
    def label(self) -> str:
        """The function, or else the most that is known of the place."""
        in_library = self.library_offset and f"{self.library}+{self.library_offset}"
        return self.function or in_library or self.address or "??"


@dataclass(frozen=True, slots=True, kw_only=True)
class ThreadStack:
    id: str
    target_id: str
    name: str | None
    state: str | None
    faulting: bool
    frames: tuple[Frame, ...]
    pid: int | None = None
    tid: int | None = None
    phase: Phase | None = None
    """What the thread was doing, by the whole stack, of which `frames` may be only the inner part."""
    more_frames: bool | None = None
    """True if the stack goes on past `frames`."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Evaluation:
    expression: str
    value: str | None = None
    error: str | None = None
    type: str | None = None
    name: str | None = None
    """Of a member: its field name or index."""
    expandable: bool | None = None
    members: "tuple[Evaluation, ...] | None" = None


@dataclass(frozen=True, slots=True, kw_only=True)
class MappedObject:
    path: str
    build_id: str | None
    symbols: Literal["debug_info", "file", "core", "none"]
    """Where its names came from."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Provenance:
    source: Literal["run_record", "remote_run", "manual"]
    binary_sha256: str | None
    binary_build_id: str | None
    core_executable: str | None
    core_pid: int | None
    core_build_id: str | None
    core_build_id_source: Literal["link_map", "note"] | None
    core_exposed: bool | None
    build_id_match: bool | None
    executable_match: bool | None
    pid_match: bool | None
    evidence: tuple[str, ...]
    core_sha256: str
    core_size: int
    verified: bool


@dataclass(frozen=True, kw_only=True)
class CrashReport:
    summary: str
    target: str | None
    run_id: str | None
    signal: int | None
    signal_name: str | None
    signal_description: str | None
    si_code: int | None
    si_code_name: str | None
    fault_address: str | None
    faulting_instruction: str | None
    faulting_thread_id: str | None
    faulting_frame: Frame | None
    user_frame: Frame | None
    fault_in_user_code: bool
    frames: tuple[Frame, ...]
    threads: tuple[ThreadStack, ...]
    provenance: Provenance
    core_path_target: str | None
    core_path_local: str
    binary: str | None
    binary_original: str | None
    gdb_warnings: tuple[str, ...]
    signature: str | None = None
    """Equal for repeats of one crash."""
    values: tuple[Evaluation, ...] | None = None
    selected_frame: Frame | None = None
    """The frame that `thread` and `frame` named, in which `values` were read."""
    repeats: int | None = None
    """How many earlier kept cores of this target have the same signature."""
    program: str | None = None
    pid: int | None = None
    objects: tuple[MappedObject, ...] | None = None
    """What was loaded. Given where a file is missing, so that the reader can look for it."""
    phase: Phase | None = None
    """When it crashed, if not in its ordinary course. It is `exit` also if another thread was exiting."""
    next_step: str | None = None
    """What would find or mend the cause, where the evidence suggests something."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CoreEntry:
    """A core, or the newest of the cores of one crash. An unread one has no summary."""

    core_path: str
    program: str | None
    at: float
    size: int | None = None
    core_path_local: str | None = None
    run_id: str | None = None
    summary: str | None = None
    signature: str | None = None
    count: int = 1


@dataclass(frozen=True, kw_only=True)
class CoreListing:
    target: str
    cores: tuple[CoreEntry, ...]
    """Newest first."""
    searched: tuple[str, ...]
    note: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class CrashLine:
    """The line that QNX prints when a process faults. Addresses and offsets are hexadecimal."""

    summary: str = ""
    pid: int
    program: str
    signal_name: str
    fault_address: str | None
    symbol: str | None
    """The nearest name before the instruction that the file exports. It may be another function's."""
    symbol_offset: str | None = None
    mangled_symbol: str | None = None
    si_code: int | None = None
    si_code_name: str | None = None
    sent_by: int | None = None
    """The pid of the process that sent the signal, if it was no fault."""
    instruction_address: str | None = None
    object: str | None = None
    """The path on the target of the program or library that holds the instruction."""
    file_offset: str | None = None
    """Where the instruction lies in that file: what addr2line takes."""
    frames: tuple[Frame, ...] | None = None
    """With a binary: the source line, and then the calls that it was inlined into."""
    note: str | None = None
    """Why there is no source line, or why it is not certain."""
