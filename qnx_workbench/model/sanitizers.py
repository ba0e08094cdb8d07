"""What a sanitizer that was compiled into a program reported."""

from dataclasses import dataclass

from qnx_workbench.model.crashes import Frame

MEMORY_LEAK = "memory-leak"
SANITIZER_FAILED = "sanitizer-failed"


@dataclass(frozen=True, slots=True, kw_only=True)
class SanitizerStack:
    title: str
    """In the sanitizer's words, such as "Previous write of size 8 by thread T1"."""
    frames: tuple[Frame, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class SanitizerReport:
    tool: str
    """As the sanitizer names itself, such as AddressSanitizer."""
    kind: str
    summary: str
    frames: tuple[Frame, ...]
    """Where it happened. For a leak, where the memory was allocated."""
    user_frame: Frame | None = None
    freed_by: tuple[Frame, ...] | None = None
    allocated_by: tuple[Frame, ...] | None = None
    other_stacks: tuple[SanitizerStack, ...] | None = None
    """The other access of a race, the other locks of a cycle, and where threads were created."""
    pid: int | None = None
    count: int | None = None
    """How often it was reported, if more than once."""
    bytes: int | None = None
    """How much leaked from this place."""
    incomplete: bool | None = None
    """True if the output lacks a part of this report."""
    reports_omitted: int | None = None
    """In the last report of a list: how many other reports only the output has."""

    @property
    def is_finding(self) -> bool:
        """False if the sanitizer itself failed, which says nothing about the program."""
        return self.kind != SANITIZER_FAILED
