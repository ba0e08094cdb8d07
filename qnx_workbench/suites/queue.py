"""Hands out a suite's work to whoever is free, without breaking an order, a lock or a serial test."""

import asyncio
import contextlib
import graphlib
from collections import Counter, deque
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.suites.plan import Entry, Group

_SERIAL = object()


@dataclass(eq=False)
class Task:
    """Entries that run in order on one target. What is left in `entries` has no verdict yet."""

    entries: deque[Entry]
    is_chain: bool
    """True for tests that depend on each other. Another target would have to begin them again."""
    held: set[object] = field(default_factory=set)


class Queue:
    """The tasks of a suite, `rounds` times over."""

    def __init__(self, groups: Sequence[Group], chosen: Collection[Entry], rounds: int, workers: int) -> None:
        self.workers = workers
        self._chains = [
            (entries, len(chain) > 1)
            for chain in _chains(groups)
            if (entries := [entry for group in chain for entry in _disabled_first(group) if entry in chosen])
        ]
        self._rounds_left = rounds
        self._waiting: list[Task] = []
        self._running: set[Task] = set()
        self._changed = asyncio.Event()

    @property
    def is_done(self) -> bool:
        return not (self._waiting or self._running or self._rounds_left)

    async def take(self, target: str, *, names_must_differ: bool) -> Task | None:
        """Waits for a task that may run now. Returns None once no more can come.

        `names_must_differ` is for a target that names cores after programs.
        """
        while True:
            if not self._waiting and self._rounds_left:
                self._rounds_left -= 1
                self._waiting = [Task(deque(entries), is_chain) for entries, is_chain in self._chains]
            if self.is_done:
                return None
            held = {lock for task in self._running for lock in task.held}
            for task in self._waiting if _SERIAL not in held else ():
                locks = _locks_of(task, target, names_must_differ)
                if held.isdisjoint(locks) and not (_SERIAL in locks and self._running):
                    taken = self._share_of(task)
                    taken.held = locks
                    self._running.add(taken)
                    return taken
            await self._changed.wait()

    def release(self, task: Task) -> None:
        """Ends a task. What is left of it goes to the next who asks."""
        self._running.remove(task)
        if task.entries:
            self._waiting.insert(0, task)
        self._changed.set()
        self._changed = asyncio.Event()

    def _share_of(self, task: Task) -> Task:
        """Takes a part of a program's cases. Parts shrink towards the end, so that all finish together."""
        count = -(-len(task.entries) // (2 * self.workers))
        if self.workers == 1 or task.is_chain or count == len(task.entries):
            self._waiting.remove(task)
            return task
        return Task(deque(task.entries.popleft() for _ in range(count)), is_chain=False)


def _disabled_first(group: Group) -> list[Entry]:
    """They take no time, and the others can then share one process."""
    return sorted(group.entries, key=lambda entry: not entry.is_disabled)


def _locks_of(task: Task, target: str, names_must_differ: bool) -> set[object]:
    """Returns what a task needs to itself. A declared lock holds across targets, which may share a device."""
    locks = set[object]()
    for group in dict.fromkeys(
        entry.group for entry in (task.entries if task.is_chain else [task.entries[0]])
    ):
        locks |= {*group.test.locks, *([_SERIAL] if group.test.is_serial else [])}
        if not group.is_joined or task.is_chain:
            locks.add((target, group))
        if names_must_differ and group.test.argv:
            locks.add((target, Path(group.test.argv[0]).name))
    return locks


def _chains(groups: Sequence[Group]) -> list[list[Group]]:
    """Joins the groups that depend on each other, each chain in an order that they allow."""
    named = {test.name: group for group in groups for test in group.tests}
    before = {group: [named[name] for name in group.test.after if name in named] for group in groups}
    chain_of = {group: [group] for group in groups}
    pairs = [(group, earlier) for group in groups for earlier in before[group]]
    for group, earlier in pairs:
        if (other := chain_of[earlier]) is not (own := chain_of[group]):
            other += own
            chain_of |= dict.fromkeys(own, other)
    depth, position = Counter[Group](), {group: number for number, group in enumerate(groups)}
    with contextlib.suppress(graphlib.CycleError):  # They then run in the order in which they were declared.
        for group in graphlib.TopologicalSorter(before).static_order():
            depth[group] = max((depth[earlier] + 1 for earlier in before[group]), default=0)
    chains = {id(chain): chain for chain in chain_of.values()}.values()
    return [sorted(chain, key=lambda group: (depth[group], position[group])) for chain in chains]
