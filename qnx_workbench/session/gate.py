"""Who may do what."""

from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import get_args

from qnx_workbench.model.calls import BUILDS, Actor, Grant, Plan, Policy
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import LOCAL, Level
from qnx_workbench.session.presence import Presence
from qnx_workbench.session.restraints import Restraints
from qnx_workbench.workflows.bench import Bench

_openness = get_args(Level).index


class Gate:
    def __init__(self, bench: Bench, presence: Presence, on_change: Callable[[], None]) -> None:
        host = bench.host
        self.allowlist = [*host.globs("QNX_MCP_ALLOW_TARGETS"), *host.configuration.allow]
        self._bench = bench
        self._presence = presence
        self._on_change = on_change
        self._restraints = Restraints.load(host.locations.session / "restraints.json")
        # By name and machine, so that a level does not pass to another machine that takes the name.
        self._chosen: dict[tuple[str, tuple[str, ...]], Level] = {}
        self._grants: dict[tuple[str, str, tuple[str, ...]], Grant] = {}
        self._taken: dict[str, tuple[str, ...]] = {}

    @property
    def policy(self) -> Policy:
        return Policy(
            levels={name: self.level(name) for name in (*self._bench.targets.names(), BUILDS)},
            paused=self._restraints.paused,
            grants=tuple(self._grants.values()),
            taken=tuple(self._taken),
        )

    def level(self, subject: str) -> Level:
        machines = self._machines(subject)
        level = self._chosen.get((subject, machines)) or self._default(subject, exists=bool(machines))
        ceilings = self._restraints.ceilings
        return min([level, *(ceilings[each] for each in machines if each in ceilings)], key=_openness)

    def refuse_hidden(self, name: str) -> None:
        if self.level(name) == "none":
            raise _closed("build", LOCAL) if name == BUILDS else _closed(f"use the target {name}", name)

    def refuse_reading_files(self) -> None:
        """For a call that names no target. An agent to which everything is closed may read no file either."""
        if all(level == "none" for level in self.policy.levels.values()):
            raise _closed("read the workspace's files", LOCAL)

    def refuse_paused(self) -> None:
        if self._restraints.paused:
            hint = "Do not retry or work around it. Wait with session_events(wait_s=) until they resume."
            raise WorkbenchError("paused", "The person has paused all agents.", hint)

    def must_ask(self, agent: Actor, tool: str, plan: Plan) -> bool:
        """Whether an agent's call waits for the person. Raises if it may not run at all."""
        self.refuse_paused()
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
        self.allowlist += [each for each in globs if each not in self.allowlist]
        self._on_change()

    def set_level(self, subject: str, level: Level | None) -> None:
        machines = self._existing(subject)
        self._chosen.pop((subject, machines), None)
        for machine in machines:
            self._restraints.ceilings.pop(machine, None)
        if level:
            self._chosen[subject, machines] = level
        if level and level != "auto":
            self._restraints.ceilings |= dict.fromkeys(machines, level)
        self._on_change()
        self._restraints.save()

    def set_paused(self, paused: bool) -> None:
        self._restraints.paused = paused
        self._on_change()
        self._restraints.save()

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

    def _default(self, subject: str, *, exists: bool) -> Level:
        if subject == BUILDS:
            return max(map(self.level, self._bench.targets.names()), key=_openness)
        if any(fnmatchcase(subject, glob) for glob in self.allowlist):
            return "auto"
        if self.allowlist or not self._presence.has_screen:
            return "none"
        return "ask" if subject == LOCAL or not exists or self._added_here(subject) else "none"

    def _added_here(self, name: str) -> bool:
        try:
            return self._bench.targets.added_here(name)
        except WorkbenchError:
            return False

    def _machines(self, subject: str) -> tuple[str, ...]:
        """What identifies the machine behind a name; nothing when there is no such target."""
        if subject == BUILDS:
            return (BUILDS,)
        try:
            return self._bench.targets.machine_ids(subject) or (f"name:{subject}",)
        except WorkbenchError as error:
            return () if error.code == "target_not_found" else (f"name:{subject}",)

    def _existing(self, subject: str) -> tuple[str, ...]:
        if machines := self._machines(subject):
            return machines
        raise WorkbenchError("target_not_found", f"There is no target {subject}.", "Pick one from Targets.")


def _closed(what: str, target: str) -> WorkbenchError:
    hint = (
        "Ask the person to run qnx-workbench in this workspace and set its level, "
        f"or to start the server with --allow {target}."
    )
    return WorkbenchError("target_not_allowed", f"Agents may not {what}.", hint)
