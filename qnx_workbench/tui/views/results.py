"""Chooses the viewer for a tool's result."""

import asyncio
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.text import list_some
from qnx_workbench.model.wire import from_wire
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import Lines, PageLines, paragraph
from qnx_workbench.tui.text.findings import crash_page
from qnx_workbench.tui.views.stacks import StackView, diagnosis_view, of_crash
from qnx_workbench.tui.views.view import Document, View

Result = Mapping[str, Any]


async def read_result(tool: str, result: Result) -> tuple[object, PageLines]:
    """Returns a result as its dataclass, if it has a page of its own, and its page."""
    from qnx_workbench.tui.text import results  # The first paint does without it.

    kind, page = results.PAGES.get("cores" if "cores" in result else tool, (None, None))
    cuts: list[str] = []
    value = whole = _without_cuts(_without_causes(result) if tool == "run_tests" else result, cuts)
    try:
        value = await asyncio.to_thread(from_wire, kind, whole) if kind else whole
    except ValueError:
        # It only names a call in the background, or another version wrote it.
        page = None
    make = page or (results.run_page if tool in results.RUN_TOOLS else results.general_page)

    @lru_cache(maxsize=2)
    def lines(width: int) -> Lines:
        cut = f"The timeline keeps only the start of {list_some(sorted(set(cuts)), 4)}. The caller got more."
        return [*(paragraph(cut, width, "$warning") if cuts else []), *make(value, width)]

    return value, lines


def _without_causes(suite: Result) -> Result:
    """Leaves out the cases' stacks, which lie too deep for the timeline to keep them whole."""
    deep = dict.fromkeys(("crash", "diagnosis", "sanitizer"))
    cases = [{**case, **deep} if isinstance(case, Mapping) else case for case in suite.get("failures", ())]
    return {**suite, "failures": cases}


def _without_cuts(value: Any, cuts: list[str], name: str = "") -> Any:
    """Removes the mark that ends a list which the timeline has cut, and names that list in `cuts`."""
    if isinstance(value, Mapping):
        return {key: _without_cuts(item, cuts, key) for key, item in value.items()}
    if not (isinstance(value, list) and value and isinstance(value[0], Mapping)):
        return value
    cuts += [] if isinstance(value[-1], Mapping) else [name]
    return [_without_cuts(item, cuts, name) for item in value if isinstance(item, Mapping)]


def has_stacks(value: object) -> bool:
    return isinstance(value, CrashReport) or (isinstance(value, Diagnosis) and bool(value.stacks))


def stacks_view(ui: ScreenState, title: str, value: object, target: str | None) -> View | None:
    """Returns the viewer of stacks for a result that has some."""
    if isinstance(value, CrashReport):
        return StackView(ui, title, of_crash(value, value.target or target, partial(crash_page, value)))
    return diagnosis_view(ui, title, value, target) if isinstance(value, Diagnosis) and value.stacks else None


async def result_view(ui: ScreenState, title: str, tool: str, result: Result) -> View:
    value, page = await read_result(tool, result)
    return stacks_view(ui, title, value, result.get("target")) or Document(ui, title, page)
