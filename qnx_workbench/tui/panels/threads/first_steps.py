"""What Threads offers while nothing runs, which is the first thing that a new user sees."""

from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, cell, paragraph, styled

_STEPS = {
    "Work on this machine": (
        (("run",), "Build and run a program, and watch its threads here"),
        (("deploy",), "Run it with arguments, services or device faults"),
        (("whole_host",), "Show every process of this Linux host"),
    ),
    "Work on QNX": (
        (("show_targets", "add_board"), "Add a QNX board, and see all of its threads"),
        (("show_targets", "new_machine"), "Boot a virtual target"),
    ),
    "Work with an agent": ((("show_agent",), "Connect a coding agent, and decide on what it does"),),
    "Find the rest": ((("palette",), "Search every action and tool"), (("help",), "Show the keys")),
}


def first_steps(ui: ScreenState, state: str, width: int, height: int) -> Lines:
    """Returns the steps that this screen may take: with room, under headings and in the middle."""
    groups: dict[str, Lines] = {}
    for title, steps in _STEPS.items():
        for names, text in steps:
            # Anybody may go to the Agent panel, but this step is about deciding there.
            if not ui.why_not("control" if "show_agent" in names else ui.keymap.actions[names[-1]].needs):
                keys = cell(" ".join(map(ui.key, names)), 6, "$accent bold")
                groups.setdefault(title, []).append(keys.pad_left(2) + styled(text, "$muted", names[-1]))
    lines = paragraph(state, width)
    headed = [
        line for title, steps in groups.items() for line in (BLANK, styled(title, "$info bold"), *steps)
    ]
    if len(lines) + len(headed) > height:
        return [*lines, BLANK, *(line for steps in groups.values() for line in steps)]
    lines += headed
    margin = max(0, width - max(line.cell_length for line in lines)) // 2
    return [*[BLANK] * ((height - len(lines)) // 3), *(line.pad_left(margin) for line in lines)]
