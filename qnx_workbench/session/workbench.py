"""One session: the parts wired together, and the three things that a client can do."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model import events
from qnx_workbench.model.calls import Actor, CallRecord, PersonAct, Role
from qnx_workbench.model.controls import Control
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import CONSOLE, LOG, THREADS, Batch, StreamKind
from qnx_workbench.model.wire import Json, to_wire
from qnx_workbench.operations.table import load_operations
from qnx_workbench.session.calls.approvals import Approvals
from qnx_workbench.session.calls.background import BackgroundCalls, progress_of
from qnx_workbench.session.calls.dispatcher import Dispatcher
from qnx_workbench.session.calls.operation import Operation
from qnx_workbench.session.calls.schemas import BACKGROUND
from qnx_workbench.session.delivery import UNCUT, Delivery, Recipient
from qnx_workbench.session.journal.file import JOURNAL_NAME
from qnx_workbench.session.journal.quota import keep_within_quota
from qnx_workbench.session.journal.timeline import Timeline
from qnx_workbench.session.journal.writer import Journal
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.session.steering import steer
from qnx_workbench.workflows.capabilities import Capabilities

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_READ_WAIT_S = 60
MAX_READ_ITEMS = 20_000
TARGETS_PERIOD_S = 3
WATCHER_TOOLS = ("process_detail",)
"""A watcher may have no account here, so even a read that takes a path is closed to it."""


class Workbench:
    def __init__(self, bench: Capabilities) -> None:
        host = bench.host
        self.bench = bench
        self.operations = load_operations()
        self.tasks = BackgroundTasks()
        self.secrets = Secrets()
        self.journal = Journal(host.locations.session / JOURNAL_NAME, self.secrets)
        self.timeline = Timeline(self.journal)
        self.presence = Presence(
            self._clients_changed, lambda visit: bench.host.publish(events.VisitChanged(visit))
        )
        self.gate = Gate(bench, self.presence, self._policy_changed)
        self.approvals = Approvals(self.gate, self.presence, host.configuration.approval_timeout_s)
        self.conversation = Conversation(self.presence, host.publish)
        self.background = BackgroundCalls()

    async def __aenter__(self) -> Self:
        host = self.bench.host
        await self.journal.open(host.workspace.root)
        self.dispatcher = Dispatcher(self)
        host.listeners.append(self._on_event)
        host.streams.recorder = self.timeline.record_items
        for event in self.journal.interrupted:
            host.publish(event)
        self._find_targets()
        self._policy_changed()
        self.tasks.start(self._follow_targets())
        self.tasks.start(keep_within_quota(host, self.journal, self.timeline.state))
        self._recovering = self.tasks.start(self._recover_runs())
        return self

    async def __aexit__(self, *_: object) -> None:
        try:
            await self.dispatcher.aclose()
            await self.tasks.aclose()
            await self.bench.aclose()
        finally:
            self.bench.host.listeners.remove(self._on_event)
            self.bench.host.streams.recorder = None
            await self.journal.aclose()

    def operations_for(self, role: Role) -> Mapping[str, Operation[Any]]:
        if role == "watcher":
            return {name: each for name, each in self.operations.items() if name in WATCHER_TOOLS}
        listed = {name: each for name, each in self.operations.items() if each.listed}
        return {name: each for name, each in listed.items() if each.for_agents or role == "person"}

    async def call(
        self,
        actor: Actor,
        tool: str,
        arguments: Mapping[str, Any],
        on_progress: Callable[[str], None] | None = None,
        recipient: Recipient = UNCUT,
    ) -> Json:
        """The result, failed or not. Cancelling this cancels the call."""
        if not self._recovering.done():
            # The stored runs are read while the screen is drawn, and any call may name one.
            await asyncio.wait([self._recovering])
        operation = self.operations.get(tool)
        in_background = bool(operation and operation.slow and arguments.get(BACKGROUND) is True)
        flight = self.dispatcher.start(actor, tool, arguments, None if in_background else on_progress)
        try:
            if in_background:
                await flight.admitted.wait()
            if in_background and flight.record.ended_at is None:
                self.background.keep(flight)
                with contextlib.suppress(WorkbenchError):
                    await self.journal.flush()
                result = {"ok": True, **to_wire(progress_of(flight))}
            else:
                result = await asyncio.shield(flight.result)
        except asyncio.CancelledError:
            flight.cancel("The client cancelled this call, or went away.")
            raise
        return await Delivery(self, actor, recipient, failed=not result["ok"]).of_call(
            flight, arguments, result
        )

    def control(self, actor: Actor, control: Control) -> None:
        if actor.role != "person":
            raise WorkbenchError("denied", "This screen only watches.", "Run qnx-workbench to take part.")
        self.conversation.acts.append([steer(self, control)])

    async def read(self, kind: StreamKind[T], key: str, cursor: int, wait_s: float, limit: int) -> Batch[T]:
        target = self.timeline.state.targets.get(key)
        if target and kind.name in (THREADS.name, LOG.name):
            self.bench.monitors.watch(key)
        elif target and kind.name == CONSOLE.name and target.kind == "qemu":
            with contextlib.suppress(WorkbenchError):
                await self.bench.machines.follow_console(key)
        stream = self.bench.host.streams.get(kind, key)
        return await stream.follow(cursor, min(wait_s, MAX_READ_WAIT_S), min(limit, MAX_READ_ITEMS))

    def leave(self, actor: Actor) -> None:
        """A client has gone for good, and its background calls and grants go with it."""
        self.dispatcher.cancel_where(lambda call: call.actor.id == actor.id, "The client went away.")
        self.presence.leave(actor)
        self.gate.revoke(lambda grant: grant.agent.id == actor.id)

    def call_ended(self, call: CallRecord) -> None:
        if (
            call.actor.role == "person"
            and call.plan
            and call.plan.risk != "read"
            and call.id in self.timeline.state.calls
        ):
            text = self.secrets.mask(f"{call.plan.summary}: {call.state}")
            act = PersonAct(at=time.time(), kind="call", text=text, targets=call.plan.targets)
            self.conversation.acts.append([act])

    def _on_event(self, event: events.Event) -> None:
        self.timeline.publish(event)
        if isinstance(event, events.TargetRemoved):
            self.gate.revoke(lambda grant: event.name in grant.subjects)
        elif isinstance(event, events.TargetChanged):
            self._policy_changed()

    def _clients_changed(self) -> None:
        self.bench.host.publish(events.ClientsChanged(self.presence.actors))
        self.conversation.reconsider()
        self._policy_changed()

    def _policy_changed(self) -> None:
        self.approvals.reconsider()
        if (policy := self.gate.policy) != self.timeline.state.policy:
            self.bench.host.publish(events.PolicyChanged(policy))

    def _find_targets(self) -> None:
        names, known = self.bench.targets.names(), self.timeline.state.targets
        for name in [name for name in known if name not in names]:
            self.bench.host.publish(events.TargetRemoved(name))
        for name in [name for name in names if name not in known]:
            with contextlib.suppress(WorkbenchError):
                self.bench.host.publish(events.TargetChanged(self.bench.targets.info(name)))

    async def _follow_targets(self) -> None:
        """Targets are shared, so another workspace may add or remove one."""
        while True:
            await asyncio.sleep(TARGETS_PERIOD_S)
            self._find_targets()

    async def _recover_runs(self) -> None:
        await self.bench.runs.recover(lambda record: self.secrets.learn([record.args, record.env]))
