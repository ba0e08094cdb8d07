"""A target's status, diagnosis and actions, as pages for a person."""

import shlex

from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.wire import from_wire
from qnx_workbench.tui.flows.operations import show_result
from qnx_workbench.tui.kit.lines import Line, labelled, paragraph
from qnx_workbench.tui.kit.words import duration, size
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.findings import diagnosis_lines


async def show_status(ui: ScreenState, name: str) -> None:
    info = await ui.call("target_status", {"name": name})
    problem = info["ssh"] if isinstance(info.get("ssh"), dict) else {}
    free, total = size(info.get("free_bytes")), size(info.get("total_bytes"))
    dumper = {True: info.get("dumper_args") or "running", False: "not running, so crashes leave no core"}
    facts = [
        ("state", info["state"]),
        ("problem", problem.get("message")),
        ("next step", problem.get("hint")),
        ("address", info.get("host") and f"{info['login_user']}@{info['host']}:{info['port']}"),
        ("system", info.get("uname")),
        ("board", info.get("board")),
        ("CPUs", info.get("cpu_count")),
        ("memory", free and total and f"{free} free of {total}"),
        ("link", info.get("latency_ms") and f"{info['latency_ms']} ms for a command"),
        ("dumper", dumper[info["dumper_running"]] if info.get("dumper_running") is not None else None),
        ("sudo", "on" if info.get("sudo") else None),
        ("note", info.get("note")),
    ]
    await show_result(ui, f"Status of {name}", info, page=lambda width: labelled(facts, width))


async def show_diagnosis(ui: ScreenState, name: str) -> None:
    result = await ui.call("diagnose", {"target": name})
    diagnosis = from_wire(Diagnosis, result)
    await show_result(ui, f"Diagnosis of {name}", result, page=lambda w: diagnosis_lines(diagnosis, w))


async def run_action(ui: ScreenState, name: str, action: str) -> None:
    result = await ui.call("target_action", {"name": name, "action": action})

    def page(width: int) -> list[Line]:
        cut = ", and its output was cut short" if result["truncated"] else ""
        parts = (
            (f"{name} $ {shlex.join(result['argv'])}", "bold"),
            (result["stdout"].rstrip("\n"), ""),
            (result["stderr"].rstrip("\n"), "warning"),
            (f"exited {result['exit_code']} after {duration(result['duration_s'])}{cut}", "ok"),
        )
        return [line for text, style in parts if text for line in paragraph(text, width, style)]

    await show_result(ui, action, result, page=page)
