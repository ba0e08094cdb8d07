"""Says which tests to run and where, with every argument read and every path checked."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.builds.builder import PlannedBuild
from qnx_workbench.host.digests import ApprovedFiles
from qnx_workbench.model.builds import DeclaredTest

DEFAULT_TIMEOUT_S = 60


@dataclass(frozen=True, kw_only=True)
class SuiteRequest:
    name: str
    """The source or the binary, for display. `failed_only` goes by it."""
    targets: tuple[str, ...]
    build: PlannedBuild | None = None
    program: str | None = None
    binaries: tuple[Path, ...] = ()
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    filter: tuple[str, ...] = ()
    failed_only: bool = False
    files: tuple[str, ...] = ()
    timeout_s: float | None = None
    junit: Path | None = None
    repeat: int = 1
    jobs: int = 1
    isolate: bool = False
    approved: ApprovedFiles | None = None
    """Its binaries and `files`, if the person was asked."""

    def limit_of(self, test: DeclaredTest) -> float:
        """Returns how long one case may take. A limit that the project has chosen is never raised."""
        if test.timeout_s and self.timeout_s and not test.has_usual_timeout:
            return min(test.timeout_s, self.timeout_s)
        return self.timeout_s or test.timeout_s or DEFAULT_TIMEOUT_S
