"""Tells agents what the person edited and ran: in `session_events`, and in a note when they hand back.

A *hold* lasts from a pause until the person resumes, or from taking a target until they give it back.
"""

import time
from dataclasses import dataclass, field, replace

from qnx_workbench.host.digests import CLOCK_TICK_NS
from qnx_workbench.model import events
from qnx_workbench.model.calls import YOU, CallRecord, PersonAct, Policy
from qnx_workbench.model.changes import Changes, Save
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.text import list_some
from qnx_workbench.model.wire import from_wire
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.secrets.known import Secrets

MAX_NAMED = 20
MAX_SUMMARY_CHARACTERS = 600


@dataclass
class _Hold:
    ending: str
    """What the person says on ending it."""
    agent: str | None
    target: str | None
    began_at: float = field(default_factory=lambda: time.time() - CLOCK_TICK_NS / 1e9)
    """A little early, since files get their times from a coarse clock."""
    ended_at: float = 0
    cursor: int = 0
    """The first of the person's acts that agents have not been told of."""


class HandingBack:
    def __init__(self, gate: Gate, conversation: Conversation, state: SessionState, secrets: Secrets) -> None:
        self._gate = gate
        self._conversation = conversation
        self._state = state
        self._secrets = secrets
        self._holds: dict[tuple[str | None, str | None], _Hold] = {}
        self._last_ended: list[_Hold] = []
        self._running: set[str] = set()
        """The person's runs whose calls have ended before them."""

    def follow(self, policy: Policy) -> None:
        """Begins and ends holds as the policy says, and hands back for each that ends."""
        wanted: dict[tuple[str | None, str | None], str] = (
            {(None, None): "I have resumed the agents."} if policy.paused else {}
        )
        wanted |= {(name, None): "I have resumed you." for name in policy.paused_agents}
        wanted |= {(None, name): f"I have given {name} back." for name in policy.taken}
        for key in wanted.keys() - self._holds.keys():
            self._holds[key] = _Hold(wanted[key], *key, cursor=self._conversation.acts.end)
        if ended := [self._holds.pop(key) for key in list(self._holds) if key not in wanted]:
            self._last_ended = ended
        for hold in ended:
            hold.ended_at = time.time()
            self._hand_back(hold)

    def on_event(self, event: events.Event) -> None:
        match event:
            case events.CallChanged(call) if call.ended_at and call.actor.role == "person":
                self._tell_of_call(call)
            case events.RunChanged(run) if run.run_id in self._running and run.state != "running":
                self._running.discard(run.run_id)
                text = f"{run.program} on {run.target}, which the person started: {run.ending}"
                self._add(
                    PersonAct(
                        at=time.time(),
                        kind="call",
                        text=text,
                        targets=(run.target,),
                        run_id=run.run_id,
                        outcome=run.outcome,
                    )
                )
            case events.Saved(save):
                self._tell_of_save(save)

    def _tell_of_call(self, call: CallRecord) -> None:
        if not call.plan or call.plan.risk == "read":
            return
        result, runs = call.result or {}, self._state.runs_of(call)
        run = runs[0] if len(runs) == 1 else self._state.runs.get(str(result.get("run_id")))
        if run and run.state == "running" and run.started_by == YOU:
            self._running.add(run.run_id)
        summary = call.error.message if call.error else result.get("summary")
        self._add(
            PersonAct(
                at=time.time(),
                kind="call",
                text=f"{call.plan.summary}: {_ending(call, run)}",
                targets=call.plan.targets,
                run_id=run.run_id if run else None,
                outcome=run.outcome if run else None,
                summary=summary and str(summary)[:MAX_SUMMARY_CHARACTERS],
                changes=from_wire(Changes, result["changes"]) if "changes" in result else None,
            )
        )

    def _tell_of_save(self, save: Save) -> None:
        """Tells of a save that fell within a hold. Any other may as well be an agent's own."""
        # A save is noticed a moment after it happens, by when the person may have handed back.
        missed_by = [hold for hold in self._last_ended if hold.began_at <= save.at <= hold.ended_at]
        holds = [*missed_by, *(hold for hold in self._holds.values() if hold.began_at <= save.at)]
        files, agents = save.diff.describe(MAX_NAMED), {hold.agent for hold in holds}
        text = f"saved while the person had stepped in, by them or by anybody else: {files}"
        for agent in [None] if None in agents else agents:
            self._add(
                PersonAct(at=save.at, kind="edit", text=text, changes=save.diff.as_changes(), only_for=agent)
            )
        for hold in missed_by:
            self._conversation.tell(f"Saved just before I handed back: {files}.", _agents_of(hold))

    def _add(self, act: PersonAct) -> None:
        mask = self._secrets.mask
        self._conversation.acts.append([replace(act, text=mask(act.text), summary=mask(act.summary))])

    def _hand_back(self, hold: _Hold) -> None:
        """Leaves a note of what happened during a hold, if anything did. It quotes no program's output."""
        batch = self._conversation.acts.read(hold.cursor)
        heard = (act for act in batch.items if act.only_for in (None, hold.agent))
        acts = [act for act in heard if all(self._gate.level(name) != "none" for name in act.targets)]
        saves: dict[str, list[str]] = {}
        for act in acts:
            for file in act.changes.files if act.changes and act.kind == "edit" else ():
                saves.setdefault(file.path, []).append(file.amount)
        files = [
            f"{path} {amounts[0] if len(amounts) == 1 else f'({len(amounts)} times)'}".strip()
            for path, amounts in saves.items()
        ]
        calls = [
            f"{act.text}{f' (run_id {act.run_id})' if act.run_id else ''}"
            for act in acts
            if act.kind == "call"
        ]
        if not (files or calls):
            return
        is_hidden = hold.target is not None and self._gate.level(hold.target) == "none"
        lines = ["I have handed back." if is_hidden else hold.ending]
        lines += (
            [f"Saved meanwhile, so read again before you edit: {list_some(files, MAX_NAMED)}."]
            if files
            else []
        )
        lines += ["What I did:", *(f"- {call}" for call in calls[-MAX_NAMED:])] if calls else []
        lines += [f"session_events(cursor={hold.cursor}) has the details."]
        self._conversation.tell("\n".join(lines), _agents_of(hold))


def _agents_of(hold: _Hold) -> list[str] | None:
    return [hold.agent] if hold.agent else None


def _ending(call: CallRecord, run: RunSummary | None) -> str:
    if call.error:
        return "the build failed" if call.error.code == "build_failed" else call.state
    return run.ending if run else call.state
