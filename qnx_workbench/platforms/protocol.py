"""What can be seen of a running system, whichever it is: its threads, its log and its processes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from qnx_workbench.model.logs import LogEntry, LogMark
from qnx_workbench.model.targets import SystemFacts
from qnx_workbench.model.threads import SystemSample
from qnx_workbench.transport.protocol import Transport

Pids = Collection[int] | Literal["all"]
LogPosition = Mapping[str, Any]
"""How far a log has been read. Only its platform understands it, and it can be stored as JSON."""


@dataclass(frozen=True, slots=True, kw_only=True)
class LogReading:
    """The entries after a position. `marks` say what happened to the log before them."""

    entries: tuple[LogEntry, ...]
    target_time: float
    truncated: bool = False
    marks: tuple[LogMark, ...] = ()
    position: LogPosition = field(default_factory=dict)


class Platform(Protocol):
    """Reads one target over one connection, and remembers what it learns of it meanwhile."""

    async def describe(self) -> SystemFacts: ...

    async def sample(self, *, descriptors_of: Pids = ()) -> SystemSample:
        """Returns every thread that can be seen, in order of pid and tid."""

    def cpu_load(self, samples: Sequence[SystemSample]) -> float | None:
        """Returns the percentage of all CPUs' time that was used before the last sample, if they show it."""

    async def read_log(self, after: LogPosition | None = None) -> LogReading:
        """Returns the entries after a position or, with none, all that the target still holds."""

    async def listeners(self, port: int) -> list[str]:
        """Names each socket that listens on a TCP port: by its descriptors' path, or else by its address."""

    async def aclose(self) -> None: ...


class Dumper(Protocol):
    """A system's own writer of cores."""

    def core_directories(self, dumper_args: str | None) -> tuple[str, ...]:
        """Returns where the runner looks for a core. A relative folder is in the program's user's home."""

    def depends_on(self, program: str) -> bool:
        """Returns whether writing a core needs this program, which a dump of it would hold up for good."""

    async def dump_live(self, transport: Transport, pid: int, directory: str) -> str:
        """Has the core of a running process written in the empty `directory`, and returns its path."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessFacts:
    name: str
    args: str | None = None
    ppid: int | None = None
    uid: int | None = None
    start_ns: int | None = None
    critical: bool | None = False
    """Whether the system stops when this process does. None when that cannot be told."""
    path_is: Literal["exact", "listed", "relative"] = "exact"
    """Where $program came from, if the login may not read it: a listing, in which it may be relative."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProcessProbe:
    """Tells a process from the next with its pid. `functions` defines two shell functions about $pid.

    `look` sets $state to gone, exiting or running, $born to what no later process with that pid
    shares, and $program to its executable. `details` prints fields for `read`, each ended by a NUL.
    With `uses_helper`, $helper is the path of native/birth on the target, if that could be built.
    """

    functions: str
    read: Callable[[str, Sequence[str]], ProcessFacts]
    """Takes $born and the fields."""
    uses_helper: bool = False
