"""The order of a result's fields. A client that shows only the start still shows what matters most."""

from qnx_workbench.model.wire import Json

CAUSES = (
    "crash", "crash_error", "caught_signal", "children", "sanitizer", "diagnosis", "findings", "unseen",
    "held_by", "diagnostics", "failures", "values",
)  # fmt: skip
_FIRST = (
    "ok", "from_human", "summary", "error", "outcome", "exit_code", "signal_name", "exec_error", *CAUSES,
    "next_step", "journal_warning", "omitted",
)  # fmt: skip
_LAST = (
    "result", "services", "threads", "stacks", "processes", "entries", "events", "artifacts", "steps",
    "stderr", "stderr_tail", "stdout", "stdout_tail", "stderr_base64", "stdout_base64", "logs", "fetched",
    "text", "output", "console",
)  # fmt: skip
_RANKS = {name: rank for rank, name in (*enumerate(_FIRST, -len(_FIRST)), *enumerate(_LAST, 1))}


def in_order(result: Json) -> Json:
    """`ok`, the person's notes, the summary, the cause, the next step, other facts, and then output."""
    ordered = {name: result[name] for name in sorted(result, key=lambda name: _RANKS.get(name, 0))}
    if isinstance(inner := ordered.get("result"), dict):
        ordered["result"] = in_order(inner)
    if isinstance(services := ordered.get("services"), list):
        ordered["services"] = [in_order(item) if isinstance(item, dict) else item for item in services]
    return ordered
