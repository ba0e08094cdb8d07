"""What was found in one saved file."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qnx_workbench.host.context import Host
from qnx_workbench.logs.saved_log import SavedLog
from qnx_workbench.logs.saved_text import SavedText
from qnx_workbench.model.crashes import CrashLine, CrashReport
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.targets import FileKind, Os, SystemFacts
from qnx_workbench.model.threads import SystemSample

if TYPE_CHECKING:  # A long log's first screen does not wait for this.
    from qnx_workbench.model.sanitizers import SanitizerReport

SMALL_BYTES = 2 << 20
"""A text up to this size is read whole. A longer one is searched for the parts that matter."""
HEAD_BYTES = 128 << 10


@dataclass(frozen=True, kw_only=True)
class SavedFile:
    """What an open file holds. One paste may have threads, a log and crashes; `kind` names the first."""

    path: Path
    kind: FileKind
    os: Os = "qnx"
    text: SavedText | None = None
    is_searched: bool = True
    """False while nothing but a log has been looked for."""
    binary: Path | None = None
    sample: SystemSample | None = None
    snapshots: int = 0
    diagnosis: Diagnosis | None = None
    facts: SystemFacts | None = None
    log: SavedLog | None = None
    note: str | None = None
    crash: CrashReport | None = None
    crashes: tuple[CrashLine, ...] = ()
    sanitizer: "tuple[SanitizerReport, ...]" = ()
    explain_crashes: Callable[[Host, "SavedFile"], Awaitable["SavedFile"]] | None = None
    """Set by a search that found crash lines or sanitizer reports, which are yet to be explained."""

    def close(self) -> None:
        if self.text:
            self.text.close()
