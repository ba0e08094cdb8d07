"""A target's status, diagnosis and actions, as pages for a person."""

import shlex
from functools import partial

from qnx_workbench.model.diagnosis import Diagnosis
from qnx_workbench.model.targets import ActionResult, TargetInfo
from qnx_workbench.tui.flows.operations import show_result
from qnx_workbench.tui.kit.lines import Line, labelled, paragraph
from qnx_workbench.tui.kit.words import duration, size
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.findings import diagnosis_lines


async def show_status(ui: ScreenState, name: str) -> None:
    info = await ui.client.call_for(TargetInfo, "target_status", {"name": name})
    free, total = size(info.free_bytes), size(info.total_bytes)
    facts = [
        ("state", info.state),
        ("problem", info.problem and info.problem.message),
        ("next step", info.problem and info.problem.hint),
        ("address", info.address),
        ("system", info.uname),
        ("board", info.board),
        ("memory", free and total and f"{free} free of {total}"),
        ("link", info.latency_ms and f"{info.latency_ms} ms for a command"),
        ("dumper", info.dumper_state),
        ("sudo", "on" if info.sudo else None),
        ("note", info.note),
    ]
    await show_result(ui, f"Status of {name}", partial(labelled, facts))


async def show_diagnosis(ui: ScreenState, name: str) -> None:
    diagnosis = await ui.client.call_for(Diagnosis, "diagnose", {"target": name})
    await show_result(ui, f"Diagnosis of {name}", partial(diagnosis_lines, diagnosis))


async def run_action(ui: ScreenState, name: str, action: str) -> None:
    done = await ui.client.call_for(ActionResult, "target_action", {"name": name, "action": action})

    def page(width: int) -> list[Line]:
        cut = ", and its output was cut short" if done.truncated else ""
        parts = (
            (f"{name} $ {shlex.join(done.argv)}", "bold"),
            (done.stdout.rstrip("\n"), ""),
            (done.stderr.rstrip("\n"), "warning"),
            (f"exited {done.exit_code} after {duration(done.duration_s)}{cut}", "ok"),
        )
        return [line for text, style in parts if text for line in paragraph(text, width, style)]

    await show_result(ui, action, page)
