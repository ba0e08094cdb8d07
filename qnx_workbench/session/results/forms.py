"""The forms in which a result is sent: how large each may be, and the order of its fields."""

from collections.abc import Mapping
from typing import Any, Literal, get_args

from qnx_workbench.model.wire import Json

ResultForm = Literal["brief", "full", "uncut"]
FORMS: tuple[ResultForm, ...] = get_args(ResultForm)

FULL_BUDGET = 40_000
FAILURE_BUDGET = 10_000
BRIEF_BUDGET = 8_000

_STREAMS = tuple(f"{name}{part}" for name in ("stdout", "stderr") for part in ("", "_tail", "_base64"))
SIZE_ARGUMENTS: Mapping[str, tuple[str, ...]] = {
    "max_output_kb": (*_STREAMS, "services"),
    "max_kb": (*_STREAMS, "text"),
    "limit": ("entries", "events"),
    "max_entries": ("entries",),
    "max_frames": ("frames",),
    "locals_frames": ("frames",),
}
"""The arguments by which a call says how much it wants, and the fields whose size they set."""
CAUSES = (
    "crash", "crash_error", "caught_signal", "children", "sanitizer", "diagnosis", "findings", "unseen",
    "held_by", "diagnostics", "failures", "stop", "values", "probes",
)  # fmt: skip
_FIRST = (
    "ok", "from_human", "summary", "error", "outcome", "counts", "exit_code", "signal_name", "exec_error",
    *CAUSES, "next_step", "journal_warning", "omitted",
)  # fmt: skip
_LAST = (
    "result", "services", "threads", "stacks", "processes", "entries", "events", "artifacts", "steps",
    "stderr", "stderr_tail", "stdout", "stdout_tail", "stderr_base64", "stdout_base64", "logs", "fetched",
    "text", "output", "console",
)  # fmt: skip
_RANKS = {name: rank for rank, name in (*enumerate(_FIRST, -len(_FIRST)), *enumerate(_LAST, 1))}


def form_in(hello: Mapping[str, str]) -> ResultForm:
    """Returns the form for a connection. The person's screens and commands get everything."""
    if hello["kind"] not in ("mcp", "call"):
        return "uncut"
    return next((form for form in FORMS if form == hello.get("results")), "full")


def http_path(form: ResultForm) -> str:
    return "/mcp" if form == "full" else f"/mcp/{form}"


def budget_of(form: ResultForm, *, failed: bool) -> int | None:
    """Returns how many characters of JSON a result may take, or None for no limit."""
    if form == "uncut":
        return None
    return BRIEF_BUDGET if form == "brief" else FAILURE_BUDGET if failed else FULL_BUDGET


def asked_for(arguments: Mapping[str, Any]) -> set[str]:
    """Returns the fields that the call gave a size of its own. They are sent whole, beside the budget."""
    given = {name for name, value in arguments.items() if value is not None}
    fields = {field for name in given & SIZE_ARGUMENTS.keys() for field in SIZE_ARGUMENTS[name]}
    return fields | {"threads"} if {"thread", "max_frames"} <= given else fields


def in_order(result: Json) -> Json:
    """Puts what matters most first and output last, for a client that shows only a result's start."""
    ordered = {name: result[name] for name in sorted(result, key=lambda name: _RANKS.get(name, 0))}
    if isinstance(inner := ordered.get("result"), dict):
        ordered["result"] = in_order(inner)
    if isinstance(services := ordered.get("services"), list):
        ordered["services"] = [in_order(item) if isinstance(item, dict) else item for item in services]
    return ordered
