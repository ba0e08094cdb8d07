"""Proof that a host is set up, and that a target works."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from qnx_workbench.model.targets import Arch, Os

REPORT_VERSION = 1
ProofStatus = Literal["passed", "failed", "skipped"]
Where = Literal["host", "target", "sudo"]


@dataclass(frozen=True, slots=True, kw_only=True)
class Check:
    check: str
    ok: bool
    detail: str
    fix: str | None = None
    optional: bool | None = None
    applies_to: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class EnvironmentReport:
    ok: bool
    """False when a check that is not optional has failed."""
    summary: str
    checks: tuple[Check, ...]
    privileges: Mapping[str, Any]


@dataclass(frozen=True, slots=True, kw_only=True)
class Proof:
    """One check of a selftest. `detail` is what was seen, or why the check failed or was skipped."""

    check: str
    status: ProofStatus
    detail: str
    duration_s: float
    hint: str | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class RawOutput:
    """A command and all that it said. Nothing is concluded from it."""

    where: Where
    command: str
    exit_code: int | None
    stdout: str
    stderr: str
    truncated: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Digest:
    """A SHA-256 by the workbench, and by a program that shares no code with it."""

    file: str
    sha256: str
    checked_with: str | None
    checked_sha256: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class SelftestReport:
    ok: bool
    """False when a check failed. Skipped ones do not count either way."""
    version: int = REPORT_VERSION
    summary: str
    workbench: str
    host: str
    started_at: str
    target: str | None
    os: Os
    arch: Arch
    checks: tuple[Proof, ...]
    compiler_commands: tuple[str, ...]
    digests: tuple[Digest, ...]
    raw: tuple[RawOutput, ...]
