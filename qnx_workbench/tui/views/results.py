"""Chooses the viewer for a tool's result."""

import asyncio
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from qnx_workbench.model.builds import BuildResult
from qnx_workbench.model.checks import EnvironmentReport, SelftestReport
from qnx_workbench.model.crashes import CoreListing, CrashReport
from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.faults import SweepResult
from qnx_workbench.model.files import FileFetched, FileListing
from qnx_workbench.model.inspection import ProcessList
from qnx_workbench.model.logs import LogPage
from qnx_workbench.model.targets import ActionResult, TargetInfo, TargetList
from qnx_workbench.model.text import list_some
from qnx_workbench.model.wire import from_wire
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text import results
from qnx_workbench.tui.text.content import Lines, PageLines, labelled, paragraph
from qnx_workbench.tui.text.findings import diagnosis_lines
from qnx_workbench.tui.views.stacks import StackView, diagnosis_view, of_crash
from qnx_workbench.tui.views.view import Document, View

Result = Mapping[str, Any]
RUN_TOOLS = ("deploy_and_run", "run_start", "run_poll", "run_stop")
_OF_A_TARGET = (
    "target_status",
    "target_create",
    "target_start",
    "target_register",
    "target_add",
    "target_sudo",
)


def _crash_page(report: CrashReport, width: int) -> Lines:
    values = [(value.expression, value.error or value.value) for value in report.values or ()]
    return [*paragraph(report.summary, width), *labelled(values, width)]


_PAGES: dict[str, tuple[type[Any], Callable[[Any, int], Lines]]] = {
    **dict.fromkeys(_OF_A_TARGET, (TargetInfo, results.target_page)),
    "target_list": (TargetList, results.targets_page),
    "target_action": (ActionResult, results.action_page),
    "processes": (ProcessList, results.processes_page),
    "diagnose": (Diagnosis, diagnosis_lines),
    "logs": (LogPage, results.log_page),
    "get_crash": (CrashReport, _crash_page),
    "cores": (CoreListing, results.cores_page),
    "build": (BuildResult, results.build_page),
    "fault_sweep": (SweepResult, results.sweep_page),
    "environment_check": (EnvironmentReport, results.environment_page),
    "selftest": (SelftestReport, results.selftest_page),
    "file_list": (FileListing, results.folder_page),
    "file_get": (FileFetched, results.file_page),
}


async def read_result(tool: str, result: Result) -> tuple[object, PageLines]:
    """Returns a result as its dataclass, if it has a page of its own, and its page."""
    kind, page = _PAGES.get("cores" if "cores" in result else tool, (None, None))
    cuts: list[str] = []
    value = whole = _without_cuts(result, cuts)
    try:
        value = await asyncio.to_thread(from_wire, kind, whole) if kind else whole
    except ValueError:
        # It only names a call in the background, or another version wrote it.
        page = None
    make = page or (results.run_page if tool in RUN_TOOLS else results.general_page)

    @lru_cache(maxsize=2)
    def lines(width: int) -> Lines:
        cut = f"The timeline keeps only the start of {list_some(sorted(set(cuts)), 4)}. The caller got more."
        return [*(paragraph(cut, width, "$warning") if cuts else []), *make(value, width)]

    return value, lines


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
        return StackView(ui, title, of_crash(value, value.target or target, partial(_crash_page, value)))
    return diagnosis_view(ui, title, value, target) if isinstance(value, Diagnosis) and value.stacks else None


async def result_view(ui: ScreenState, title: str, tool: str, result: Result) -> View:
    value, page = await read_result(tool, result)
    return stacks_view(ui, title, value, result.get("target")) or Document(ui, title, page)
