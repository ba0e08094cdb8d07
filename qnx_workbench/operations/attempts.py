"""The tools behind the list of attempts: comparing two, and going back to one. Agents have neither."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from pydantic import Field

from qnx_workbench.host.digests import Stamp
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.calls import PersonAct, Plan
from qnx_workbench.model.changes import Comparison, Restoration
from qnx_workbench.session.calls.operation import Call, Planned, operation
from qnx_workbench.session.changes.attempts import Attempts
from qnx_workbench.session.changes.diffs import FOR_READING, Differ
from qnx_workbench.session.changes.restoring import Restore, changed_meanwhile
from qnx_workbench.session.policy.conversation import Conversation

MAX_NAMED = 20


class CompareArguments(Arguments):
    first: int
    second: int


class PreviewArguments(Arguments):
    attempt: int


class RestoreArguments(PreviewArguments):
    seen: str = Field(description="From attempt_preview, whose diff the list of attempts shows")


@dataclass(frozen=True)
class AttemptTools:
    attempts: Attempts
    conversation: Conversation
    is_generated: Callable[[str, Stamp], bool]
    _restoring: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def plan_compare(self, call: Call, given: CompareArguments) -> Planned[tuple[Attempt, Attempt]]:
        with_earlier = call.actor.role == "person"
        first = await self.attempts.find(given.first, "first", with_earlier=with_earlier)
        second = await self.attempts.find(given.second, "second", with_earlier=with_earlier)
        return Plan(summary=f"Compare {first.name} with {second.name}", risk="read"), (first, second)

    @operation(
        "attempt_compare",
        "Compare two attempts",
        "read_only",
        plan=plan_compare,
        for_agents=False,
        for_watchers=True,
        in_timeline=False,
    )
    async def compare(self, call: Call, pair: tuple[Attempt, Attempt]) -> Comparison:
        """How the sources and the output of the second attempt differ from the first's."""
        differ = Differ(self.attempts.store, FOR_READING)
        comparison = await asyncio.to_thread(differ.of_attempts, *pair)
        self.attempts.learn_secrets(differ)
        return comparison

    async def plan_preview(self, call: Call, given: PreviewArguments) -> Planned[Attempt]:
        attempt = await self.attempts.find(given.attempt, "attempt")
        return Plan(summary=f"Compare the workspace with {attempt.name}", risk="read"), attempt

    @operation(
        "attempt_preview",
        "Preview a restore",
        "read_only",
        plan=plan_preview,
        for_agents=False,
        in_timeline=False,
    )
    async def preview(self, call: Call, attempt: Attempt) -> Restoration:
        """What attempt_restore would change in the workspace."""
        store = self.attempts.store
        return await asyncio.to_thread(
            Restore(store, attempt, self.is_generated).plan, Differ(store, FOR_READING)
        )

    async def plan_restore(self, call: Call, given: RestoreArguments) -> Planned[tuple[Attempt, str]]:
        attempt = await self.attempts.find(given.attempt, "attempt")
        return Plan(summary=f"Restore the sources of {attempt.name}", risk="destroy"), (attempt, given.seen)

    @operation("attempt_restore", "Go back to an attempt", "destructive", plan=plan_restore, for_agents=False)
    async def restore(self, call: Call, resolved: tuple[Attempt, str]) -> Restoration:
        """Put an attempt's sources back. What they replace is kept first, and the agents are told."""
        attempt, seen = resolved
        restore, differ = (
            Restore(self.attempts.store, attempt, self.is_generated),
            Differ(self.attempts.store),
        )
        async with self._restoring:
            planned = await asyncio.to_thread(restore.plan, differ)
            self.attempts.learn_secrets(differ)
            if planned.seen != seen:
                raise changed_meanwhile("A file")
            if not planned.diff.files:
                return planned
            await asyncio.to_thread(restore.secure_backup)
            await self.attempts.keep_backup(call, attempt, restore.backup)
            try:
                await in_thread_to_the_end(restore.carry_out)
            finally:
                if restore.has_changed:
                    self._tell_agents(attempt, planned)
        return replace(planned, kept_as=call.id)

    def _tell_agents(self, attempt: Attempt, done: Restoration) -> None:
        which = f"{attempt.name}{f' ({attempt.run_id})' if attempt.run_id else ''}"
        text = f"restored the sources of {which}: {done.diff.describe(MAX_NAMED)}"
        act = PersonAct(
            at=time.time(), kind="edit", text=text, run_id=attempt.run_id, changes=done.diff.as_changes()
        )
        self.conversation.acts.append([act])
        self.conversation.tell(f"I {text}. Read those files again before you edit them.")
