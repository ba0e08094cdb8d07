"""QNX Host MCP's envelope, made from our results."""

import secrets
from collections.abc import Mapping

from qnx_workbench.model.errors import ErrorCode
from qnx_workbench.model.wire import Json

MAX_STREAM_BYTES = 32768
FAILED_STATES = ("failed", "cancelled", "timed_out")

_CODES: Mapping[ErrorCode, str] = {
    "invalid_argument": "INVALID_INPUT",
    "file_not_found": "INVALID_INPUT",
    "target_not_found": "INVALID_INPUT",
    "path_not_allowed": "OUTSIDE_WORKSPACE",
    "sdk_missing": "TOOL_MISSING",
    "tool_missing": "TOOL_MISSING",
    "target_busy": "BUSY",
    "file_too_large": "OUTPUT_LIMIT",
    "timeout": "TIMEOUT",
    "cancelled": "CANCELLED",
    "internal_error": "INTERNAL_ERROR",
    "config_error": "UNSAFE_CONFIGURATION",
    "deploy_failed": "UNSAFE_CONFIGURATION",
    "target_not_allowed": "UNSAFE_CONFIGURATION",
    "denied": "UNSAFE_CONFIGURATION",
    "approval_expired": "UNSAFE_CONFIGURATION",
    "paused": "UNSAFE_CONFIGURATION",
}
_STATES = {"TIMEOUT": "timed_out", "CANCELLED": "cancelled"}


class Refusal(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.snapshot = blank(new_id(), "failed") | {"errorCode": code, "message": message}


def new_id() -> str:
    return secrets.token_hex(16)


def blank(operation_id: str, state: str) -> Json:
    empty = {"exitCode": None, "stdout": "", "stderr": "", "truncated": False, "errorCode": None}
    return {"operationId": operation_id, "state": state, **empty}


def finished(operation_id: str, result: Json, fields: Json) -> Json:
    """Returns an ended operation's snapshot. `fields` are its exit code, streams and other findings."""
    snapshot = blank(operation_id, "succeeded") | fields
    for name in ("stdout", "stderr"):
        if len(data := snapshot[name].encode()) > MAX_STREAM_BYTES:
            snapshot |= {name: data[:MAX_STREAM_BYTES].decode(errors="ignore"), "truncated": True}
    if error := result.get("error"):
        code = _CODES.get(error["code"], "COMMAND_FAILED")
        message = f"{error['message']} {error.get('hint', '')}".strip()
        return snapshot | {"state": _STATES.get(code, "failed"), "errorCode": code, "message": message}
    if snapshot["truncated"]:
        message = f"A stream was cut at {MAX_STREAM_BYTES} bytes."
        return snapshot | {"state": "failed", "errorCode": "OUTPUT_LIMIT", "message": message}
    return snapshot | {"state": "failed" if snapshot["exitCode"] else "succeeded"}
