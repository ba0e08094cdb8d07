"""What a caller wants to know from a core."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CrashQuery:
    max_frames: int = 32
    locals_frames: int = 3
    thread: str | None = None
    """A thread's `id`. With `frame`, it selects where `expressions` are read."""
    frame: int | None = None
    expressions: tuple[str, ...] = ()
    members: bool = False
    """Also list the members of each value."""
    library_symbols: bool = False
    """Load the separate debug information of system libraries, which is slow."""
    handled: bool = False
    """The core is of a signal that the program's own handler went on to take, so it did not die of it."""

    @property
    def selects(self) -> bool:
        return self.thread is not None or self.frame is not None or bool(self.expressions)
