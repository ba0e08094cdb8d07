"""Stepping in: pause, levels, grants and notes."""

from qnx_workbench.model.calls import BUILDS
from qnx_workbench.model.controls import LeaveNote, Revoke, SetLevel, SetPaused, StopAll, TakeTarget
from qnx_workbench.model.targets import Level
from qnx_workbench.tui.dialogs.note import NotePrompt
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import TextDialog
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import labelled

_LEVELS: dict[Level | None, str] = {
    "none": "Nothing: it is hidden from agents",
    "read": "Read-only tools",
    "ask": "Reads at once; anything else waits for you",
    "auto": "Everything, shown as it happens",
    None: "Back to what the flags and the configuration give",
}
_ROLES = {"person": "in control", "agent": "agent", "watcher": "watching"}


async def set_paused(ui: ScreenState, paused: bool) -> None:
    await ui.client.control(SetPaused(paused))
    if paused:
        ui.say("Agents are paused.", "warning", "Running calls finish; new ones are refused. P resumes.")
    else:
        ui.clear_toasts()
        ui.say("Agents may go on.")


async def stop_all(ui: ScreenState) -> None:
    await ui.client.control(StopAll())
    ui.say("Stopping all.", "warning", "Agents are paused, requests denied and calls cancelled. P resumes.")


async def leave_note(ui: ScreenState, attachment: str | None, target: str | None) -> None:
    prompt = NotePrompt(attachment)
    if text := await ui.ask(prompt):
        attached = attachment if prompt.attaches else None
        await ui.client.control(LeaveNote(text, attached, target if attached else None))
        ui.say("The agent gets your note with its next result.")


async def set_level(ui: ScreenState, target: str | None) -> None:
    levels = ui.state.policy.levels
    names = {subject: "builds" if subject == BUILDS else subject for subject in levels}
    subjects = [Option(subject, names[subject], f"now {level}") for subject, level in levels.items()]
    start = list(levels).index(target) if target and target in levels else 0
    if not (subject := await ui.ask(Picker("Set the level of", subjects, start=start))):
        return
    options = [Option(SetLevel(subject, level), level or "default", text) for level, text in _LEVELS.items()]
    title, start = f"What agents may do: {names[subject]}", list(_LEVELS).index(levels[subject])
    about = "It holds in this workspace, also after a restart and with no screen."
    if control := await ui.ask(Picker(title, options, about=about, start=start)):
        await ui.client.control(control)


async def toggle_taken(ui: ScreenState, target: str | None) -> None:
    if target:
        taking = target not in ui.state.policy.taken
        await ui.client.control(TakeTarget(target, taking))
        said = f"{target} is yours: agents may only read it." if taking else f"Agents have {target} back."
        ui.say(said)


async def review_grants(ui: ScreenState) -> None:
    grants = ui.state.policy.grants
    if not grants:
        ui.say("Nothing is granted.", hint="On a request card, A allows a tool for the session.")
        return
    options = [Option(held, f"{held.tool} on {', '.join(held.subjects)}", held.agent.name) for held in grants]
    if grant := await ui.ask(Picker("Grants", options, about="Choose one to revoke it.")):
        await ui.client.control(Revoke(grant))
        ui.say(f"{grant.tool} will be asked about again.")


def toggle_following(ui: ScreenState) -> None:
    ui.follows_agent = not ui.follows_agent
    ui.say("The panels follow the agent." if ui.follows_agent else "The panels stay where you put them.")


async def show_clients(ui: ScreenState) -> None:
    rows = [(_ROLES[client.role], f"{client.name} ({client.id})") for client in ui.state.clients]
    await ui.ask(TextDialog("Connected", lambda width: labelled(rows, width)))
