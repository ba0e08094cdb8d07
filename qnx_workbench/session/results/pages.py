"""Shortens a result that ends in a cursor by asking its tool for less: only it knows where items end."""

from collections.abc import Mapping
from typing import Any

from qnx_workbench.model.wire import Json
from qnx_workbench.session.results.fitting import AnsweredCall, in_form
from qnx_workbench.session.results.omissions import Omission, written_call
from qnx_workbench.session.results.sizes import most_that_fit, size_of

_PAGED = {
    "logs": ("entries", "limit"),
    "session_events": ("events", "limit"),
    "target_console": ("text", "max_kb"),
}
"""Each tool's field that the cursor follows, and the argument that sets its size."""
_SLACK = 200


def smaller_page(
    tool: str, room: int, arguments: Mapping[str, Any], result: Json, request: AnsweredCall
) -> Json | None:
    """Returns the arguments for a page that fits, or None if this one fits or none is smaller.

    `request` is the call as the client made it, and `arguments` are those that gave `result`.
    """
    name, size_argument = _PAGED.get(tool, ("", ""))
    if not result["ok"] or name not in result or request.arguments.get(size_argument) is not None:
        return None
    if tool == "logs" and arguments.get("cursor") is None:
        return None  # These are the last entries, and the cursor stays true when older ones are cut.
    shown = in_form(result, request)
    if (excess := size_of(shown) + size_of(rest_of(tool, result, request).call) + _SLACK - room) <= 0:
        return None
    page = shown[name]
    count = most_that_fit(len(page), size_of(page) - excess, lambda count: size_of(page[:count]))
    now = len(page)
    if isinstance(page, str):
        count, now = count // 1024, -(-len(page.encode()) // 1024)
    now = arguments.get(size_argument) or now
    if now <= 1:
        return None
    return {**arguments, size_argument: max(min(count, now - 1), 1), "wait_s": 0}


def rest_of(tool: str, page: Json, request: AnsweredCall) -> Omission:
    """Returns the call that gets what a smaller page left out."""
    name, size_argument = _PAGED[tool]
    given = {key: value for key, value in request.arguments.items() if value is not None and key != "wait_s"}
    if tool == "target_console" and "cursor" not in given:
        return Omission(name, call=written_call(tool, **given, **{size_argument: 16}))
    return Omission(name, call=written_call(tool, **given | {"cursor": page["cursor"]}))
