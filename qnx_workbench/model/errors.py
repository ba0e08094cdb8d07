"""The one error family. People and agents read the same words."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

ErrorCode = Literal[
    "invalid_argument", "path_not_allowed", "target_not_found", "target_not_allowed", "target_exists",
    "target_down", "target_busy", "target_kind_unsupported", "ssh_host_not_allowed", "ssh_failed",
    "host_key_mismatch", "host_key_missing", "timeout", "cancelled", "sdk_missing", "tool_missing",
    "ssh_key_missing", "mkqnximage_failed", "build_failed", "arch_mismatch", "not_a_qnx_binary",
    "deploy_failed", "copy_failed", "runner_failed", "remote_failed", "core_not_found", "core_too_large",
    "core_mismatch", "gdb_failed", "file_exists", "file_not_found", "file_too_large", "process_not_found",
    "process_not_allowed", "config_error", "internal_error", "denied", "approval_expired", "paused",
    "unsupported", "invalid_scenario", "unrecognised_file", "no_tests",
]  # fmt: skip


@dataclass(frozen=True, slots=True)
class Problem:
    """An error as a value: the `error` of a failed result."""

    code: ErrorCode
    message: str
    hint: str | None = None
    details: Mapping[str, Any] | None = None

    @property
    def needs(self) -> str:
        """The argument that the person must give for the call to succeed, such as `password`, if any."""
        return str((self.details or {}).get("needs", ""))

    @property
    def field(self) -> str:
        """The first argument that is at fault, if any."""
        return str(next(iter((self.details or {}).get("errors", ())), {"field": ""})["field"])


class WorkbenchError(Exception):
    """A failure that the caller can act on. `hint` is the next step.

    `partial` is a result whose fields stay beside the error, such as a failed build's diagnostics.
    """

    def __init__(
        self,
        code: ErrorCode,
        message: str,
        hint: str,
        *,
        details: Mapping[str, Any] | None = None,
        partial: object = None,
    ) -> None:
        super().__init__(message)
        self.code: ErrorCode = code
        self.message = message
        self.hint = hint
        self.details = details
        self.partial = partial

    @property
    def problem(self) -> Problem:
        return Problem(self.code, self.message, self.hint, self.details)


def invalid_argument(
    field: str, problem: str, hint: str, code: ErrorCode = "invalid_argument"
) -> WorkbenchError:
    details = {"errors": [{"field": field, "problem": problem}]}
    return WorkbenchError(code, f"{field}: {problem}", hint, details=details)
