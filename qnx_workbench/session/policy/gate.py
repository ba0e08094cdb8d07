"""Who may do what."""

import contextlib
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import get_args

from qnx_workbench.host.context import Host
from qnx_workbench.model.calls import BUILDS, Actor, Grant, Plan, Policy
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL, Level
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.policy.saved_policy import Choice, SavedPolicy
from qnx_workbench.targets.registry import Registry

_openness = get_args(Level).index


class Gate:
    """Decides whether an agent's call runs, waits for the person or is refused: levels, grants, the pause."""

    def __init__(
        self, host: Host, targets: Registry, presence: Presence, on_change: Callable[[], None]
    ) -> None:
        self.allowlist = list(host.configuration.allow)
        self._targets = targets
        self._presence = presence
        self._on_change = on_change
        self._saved = SavedPolicy.load(host.locations.session / "restraints.json")
        if any(self._saved.path.resolve().is_relative_to(root) for root in host.workspace.roots):
            # Whoever edits the workspace could have written them. What only lowers a level stays.
            self._saved.choices.clear()
        self._grants: dict[tuple[str, str, tuple[str, ...]], Grant] = {}
        self._taken: dict[str, tuple[str, ...]] = {}

    @property
    def policy(self) -> Policy:
        return Policy(
            levels={name: self.level(name) for name in (*self._targets.names(), BUILDS)},
            paused=self._saved.paused,
            grants=tuple(self._grants.values()),
            taken=tuple(self._taken),
            paused_agents=tuple(self._saved.paused_agents),
        )

    def is_paused(self, agent: Actor) -> bool:
        return self._saved.paused or agent.name in self._saved.paused_agents

    def level(self, subject: str) -> Level:
        machines = self._machines(subject)
        level = self._chosen(subject) or self._default(subject, exists=bool(machines))
        # A ceiling that was set before the host key was known must outlast the first contact.
        held = (*machines, _by_name(subject)) if machines else ()
        ceilings = self._saved.ceilings
        return min([level, *(ceilings[machine] for machine in held if machine in ceilings)], key=_openness)

    def may_see(self, actor: Actor, target: str) -> bool:
        """Returns False for a target that is hidden from `actor`, and so belongs in none of its results."""
        return actor.role != "agent" or self.level(target) != "none"

    def refuse_hidden(self, name: str) -> None:
        if self.level(name) == "none":
            raise _closed("build", LOCAL) if name == BUILDS else _closed(f"use the target {name}", name)

    def refuse_reading_files(self) -> None:
        """Raises if everything is closed to agents, who may then read no file of the workspace either."""
        if all(level == "none" for level in self.policy.levels.values()):
            raise _closed("read the workspace's files", LOCAL)

    def refuse_paused(self, agent: Actor) -> None:
        if self.is_paused(agent):
            whom = "all agents" if self._saved.paused else agent.name
            hint = "Do not retry or work around it. Wait with session_events(wait_s=) until they resume."
            raise WorkbenchError("paused", f"The person has paused {whom}.", hint)

    def must_ask(self, agent: Actor, tool: str, plan: Plan) -> bool:
        """Whether an agent's call waits for the person. Raises if it may not run at all."""
        self.refuse_paused(agent)
        # A change that names no target is a change to the host, like a build.
        subjects = plan.subjects or (() if plan.risk == "read" else (BUILDS,))
        for subject in subjects:
            self.refuse_hidden(subject)
        if plan.risk == "read":
            return False
        levels = {subject: self.level(subject) for subject in subjects}
        for subject, level in levels.items():
            self._refuse_change(subject, level)
        return "ask" in levels.values() and not self.is_granted(agent, tool, plan)

    def is_granted(self, agent: Actor, tool: str, plan: Plan) -> bool:
        return plan.risk == "change" and (agent.id, tool, plan.subjects) in self._grants

    def allow(self, globs: Iterable[str]) -> None:
        self.allowlist += [glob for glob in globs if glob not in self.allowlist]
        self._on_change()

    def set_level(self, subject: str, level: Level | None) -> None:
        machines = self._existing(subject)
        self._saved.choices.pop(subject, None)
        for machine in (*machines, _by_name(subject)):
            self._saved.ceilings.pop(machine, None)
        if level:
            self._saved.choices[subject] = Choice(level, self._describe(subject), self._configured(subject))
        if level and level != "auto":
            self._saved.ceilings |= dict.fromkeys(machines, level)
        self._on_change()
        self._saved.save()

    def set_paused(self, paused: bool, agent: str | None = None) -> None:
        others = [name for name in self._saved.paused_agents if name != agent]
        if agent:
            self._saved.paused_agents = [*others, agent] if paused else others
        else:
            self._saved.paused, self._saved.paused_agents = paused, others if paused else []
        self._on_change()
        self._saved.save()

    def take(self, name: str, taken: bool) -> None:
        if taken:
            self._taken[name] = self._existing(name)
        else:
            self._taken.pop(name, None)
        self._on_change()

    def grant(self, grant: Grant) -> None:
        self._grants[grant.agent.id, grant.tool, grant.subjects] = grant
        self._on_change()

    def revoke(self, which: Callable[[Grant], bool]) -> None:
        self._grants = {key: grant for key, grant in self._grants.items() if not which(grant)}
        self._on_change()

    def _refuse_change(self, subject: str, level: Level) -> None:
        if level == "read":
            what = "may not build" if subject == BUILDS else f"may only read {subject}"
            hint = "Use read-only tools, or ask the person to raise the level."
            raise WorkbenchError("target_not_allowed", f"Agents {what}.", hint)
        if any(set(machines) & set(self._machines(subject)) for machines in self._taken.values()):
            hint = "Read-only tools still work. Wait with session_events(wait_s=) until they give it back."
            raise WorkbenchError("target_busy", f"The person has taken {subject} for themselves.", hint)

    def _chosen(self, subject: str) -> Level | None:
        """Returns the person's choice, unless the name is now another machine or the allow-list narrowed."""
        choice = self._saved.choices.get(subject)
        if not choice or choice.machine != self._describe(subject):
            return None
        return choice.level if _openness(self._configured(subject)) >= _openness(choice.configured) else None

    def _configured(self, subject: str) -> Level:
        """Returns the highest level that the allow-list gives."""
        if not self.allowlist:
            return "ask"
        names = self._targets.names() if subject == BUILDS else [subject]
        return "auto" if any(fnmatchcase(name, glob) for name in names for glob in self.allowlist) else "none"

    def _describe(self, subject: str) -> str:
        """Returns the host keys and where the machine is, since copies of one image have the same keys."""
        place = ""
        if subject not in (BUILDS, LOCAL):
            with contextlib.suppress(WorkbenchError):
                record = self._targets.record(subject)
                # A virtual target's address changes from boot to boot.
                is_virtual = record.kind == "qemu"
                place = f"{record.directory} {record.mac}" if is_virtual else self._targets.address(subject)
        return " ".join([*self._machines(subject), place])

    def _default(self, subject: str, *, exists: bool) -> Level:
        if subject == BUILDS:
            return max(map(self.level, self._targets.names()), key=_openness)
        if (configured := self._configured(subject)) != "ask":
            return configured
        if not self._presence.has_screen:
            return "none"
        return "ask" if subject == LOCAL or not exists or self._added_here(subject) else "none"

    def _added_here(self, name: str) -> bool:
        try:
            return self._targets.added_here(name)
        except WorkbenchError:
            return False

    def _machines(self, subject: str) -> tuple[str, ...]:
        """Returns what identifies the machine behind a name, or nothing if there is no such target."""
        if subject == BUILDS:
            return (BUILDS,)
        try:
            return self._targets.machine_ids(subject) or (_by_name(subject),)
        except WorkbenchError as error:
            return () if error.code == "target_not_found" else (_by_name(subject),)

    def _existing(self, subject: str) -> tuple[str, ...]:
        if machines := self._machines(subject):
            return machines
        raise WorkbenchError("target_not_found", f"There is no target {subject}.", "Pick one from Targets.")


def _by_name(subject: str) -> str:
    """Returns the id of a machine whose host key is not known."""
    return f"name:{subject}"


def _closed(what: str, target: str) -> WorkbenchError:
    hint = (
        "Ask the person to run qnx-workbench in this workspace and set its level, "
        f"or to start the server with --allow {target}."
    )
    return WorkbenchError("target_not_allowed", f"Agents may not {what}.", hint)
