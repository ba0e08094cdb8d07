"""The line that QNX prints when a signal ends a process."""

from dataclasses import dataclass

from qnx_workbench.model.crashes import Frame


@dataclass(frozen=True, slots=True, kw_only=True)
class CrashLine:
    """Addresses and offsets are hexadecimal, as in a crash report."""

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
