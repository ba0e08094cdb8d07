"""Stepping in: pauses, levels, grants, notes, following, and what was missed."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from qnx_workbench.model.calls import BUILDS
from qnx_workbench.model.controls import LeaveNote, Revoke, SetLevel, SetPaused, StopAll, TakeTarget
from qnx_workbench.model.targets import Level
from qnx_workbench.tui.dialogs.note import NotePrompt
from qnx_workbench.tui.dialogs.picker import Option, Picker
from qnx_workbench.tui.dialogs.simple import TextDialog
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, labelled, paragraph, styled, wrap
from qnx_workbench.tui.text.diffs import change_of
from qnx_workbench.tui.text.words import clock, on_one_line, own_words

_LEVELS: dict[Level | None, str] = {
    "none": "Nothing: it is hidden from agents",
    "read": "Read-only tools",
    "ask": "Reads at once; anything else waits for you",
    "auto": "Everything, shown as it happens",
    None: "Back to what the flags and the configuration give",
}
_ROLES = {"person": "in control", "agent": "agent", "watcher": "watching"}


async def set_paused(ui: ScreenState, paused: bool, agent: str | None = None) -> None:
    await ui.client.control(SetPaused(paused, agent))
    if paused:
        hint = f"Running calls finish; new ones are refused. {ui.key('clients') if agent else 'P'} resumes."
        ui.say(f"{agent} is paused." if agent else "Agents are paused.", "warning", hint)
    else:
        ui.clear_toasts()
        ui.say(f"{agent or 'Agents'} may go on.")


async def stop_all(ui: ScreenState) -> None:
    await ui.client.control(StopAll())
    ui.say("Stopping all.", "warning", "Agents are paused, requests denied and calls cancelled. P resumes.")


@dataclass(frozen=True)
class Selected:
    """What a note can carry. It does so unasked only if the person has `chosen` it."""

    text: str | None
    target: str | None
    chosen: bool


async def leave_note(ui: ScreenState, selected: Selected, agent: str | None = None) -> None:
    whom = agent or ("every agent" if ui.agents[1:] else "the agent")
    prompt = NotePrompt(whom, selected.text, attaches=selected.chosen)
    if text := await ui.ask(prompt):
        attached = selected.text if prompt.attaches else None
        await ui.client.control(LeaveNote(text, attached, selected.target if attached else None, agent))
        ui.say(f"{agent or whom.capitalize()} gets your note with its next result.")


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
    ui.follows_agent, ui.followed = not ui.follows_agent, None
    ui.say("The panels follow the agents." if ui.follows_agent else "The panels stay where you put them.")


async def _follow(ui: ScreenState, agent: str | None) -> None:
    ui.follows_agent, ui.followed = True, agent
    ui.say(f"The panels follow {f'only {agent}' if agent else 'every agent'}.")


async def show_clients(ui: ScreenState, selected: Selected) -> None:
    """Shows who is connected, and offers what can be done with one agent."""
    paused, in_control = ui.state.policy.paused_agents, ui.live and not ui.why_not("control")
    rows = [(_ROLES[client.role], f"{client.name} ({client.id})") for client in ui.state.clients]
    options: list[Option[Callable[[], Awaitable[None]]]] = []
    for name in dict.fromkeys([*ui.agents, *paused]):
        # What does no harm comes first, for whoever presses Enter to close the list.
        options += [Option(partial(leave_note, ui, selected, name), f"Note to {name}")] if in_control else []
        options += [Option(partial(_follow, ui, name), f"Follow only {name}")] if name != ui.followed else []
        if in_control:
            pause = partial(set_paused, ui, name not in paused, name)
            options.append(Option(pause, f"{'Resume' if name in paused else 'Pause'} {name}"))
    options += [Option(partial(_follow, ui, None), "Follow every agent")] if ui.followed else []
    if not options:
        await ui.ask(TextDialog("Connected", lambda width: labelled(rows, width)))
    elif act := await ui.ask(
        Picker("Connected", options, about="\n".join(f"{role:<11} {who}" for role, who in rows))
    ):
        await act()


async def show_missed(ui: ScreenState) -> None:
    """Shows the requests and questions that expired unseen, which then leave the header."""
    state = ui.state
    missed = state.attention.missed
    calls = [(state.calls[number], state.attempts.get(number)) for number in missed if number in state.calls]

    def page(width: int) -> Lines:
        lines: Lines = []
        for call, attempt in calls:
            lead = styled(f"#{call.id} {clock(call.started_at)} ", "$muted") + styled(
                call.actor.name, "$accent"
            )
            what = on_one_line(call.plan.summary) if call.plan else call.tool
            lines += wrap(lead + styled(f"{' asked' * (call.tool == 'ask_human')}: {what}"), width, 2)
            lines += wrap(styled(f"  {own_words(call.purpose)}", "italic"), width, 2) if call.purpose else []
            lines += wrap(change_of(attempt).pad_left(2), width, 2) if attempt and attempt.diff else []
        return [
            *lines,
            BLANK,
            *paragraph("Nothing was done for these, and their agents were told so.", width, "$muted"),
        ]

    ui.acknowledge(missed)
    await ui.ask(TextDialog("Expired unseen", page))
