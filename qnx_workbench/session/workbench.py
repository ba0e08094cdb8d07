"""One session, and the three things that a client can do in it: call, control and read."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from typing import Any, TypeVar

from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import Stamp
from qnx_workbench.host.streams import Stream
from qnx_workbench.host.tasks import BackgroundTasks
from qnx_workbench.model import events
from qnx_workbench.model.calls import Actor, Progress
from qnx_workbench.model.controls import Control
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import CONSOLE, LOG, OUTPUT, THREADS, Batch, StreamKind
from qnx_workbench.model.wire import Json, to_wire
from qnx_workbench.session.calls.approvals import Approvals
from qnx_workbench.session.calls.background import BackgroundCalls, progress_of
from qnx_workbench.session.calls.dispatcher import Dispatcher, only_watching
from qnx_workbench.session.calls.schemas import BACKGROUND
from qnx_workbench.session.changes.attempts import Attempts
from qnx_workbench.session.changes.saves import SaveWatcher
from qnx_workbench.session.changes.store import SourceStore
from qnx_workbench.session.delivery import UNCUT, Delivery, Recipient
from qnx_workbench.session.handing_back import HandingBack
from qnx_workbench.session.journal.file import JOURNAL_NAME, read_lost_runs
from qnx_workbench.session.journal.quota import keep_within_quota
from qnx_workbench.session.journal.timeline import Timeline
from qnx_workbench.session.journal.writer import Journal
from qnx_workbench.session.policy.conversation import Conversation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.session.policy.presence import Presence
from qnx_workbench.session.policy.questions import Questions
from qnx_workbench.session.policy.requests import Requests
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.session.steering import Steering
from qnx_workbench.targets.machines.fleet import Fleet
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.inspection.monitors import Monitors
from qnx_workbench.workflows.runs.earlier import EarlierWork

T = TypeVar("T")
log = logging.getLogger(__name__)

MAX_READ_WAIT_S = 60
MAX_READ_ITEMS = 20_000
TARGETS_PERIOD_S = 3


class Workbench:
    """What every front end talks to. It owns the gate, the journal and the calls of one workspace."""

    def __init__(
        self,
        host: Host,
        targets: Registry,
        machines: Fleet,
        monitors: Monitors,
        earlier: EarlierWork,
        is_generated: Callable[[str, Stamp], bool],
    ) -> None:
        self.host = host
        self.tasks = BackgroundTasks()
        self.secrets = Secrets()
        self.journal = Journal(host.locations.session / JOURNAL_NAME, self.secrets)
        self.timeline = Timeline(self.journal)
        self.presence = Presence(
            self._clients_changed, lambda visit: host.publish(events.VisitChanged(visit))
        )
        self.gate = Gate(host, targets, self.presence, self._policy_changed)
        self.requests = Requests(host.publish)
        self.approvals = Approvals(
            self.gate, self.presence, self.requests, host.configuration.approval_timeout_s
        )
        self.questions = Questions(self.presence, self.requests, host.publish)
        self.conversation = Conversation(self.presence, host.publish)
        self.background = BackgroundCalls()
        self.dispatcher = Dispatcher(host, self.gate, self.approvals, self.journal, self.secrets)
        store = SourceStore(host.locations.session, host.workspace, host.configuration.quota_mb)
        self.attempts = Attempts(store, self.journal, self.secrets, host.publish)
        self.saves = SaveWatcher(self.attempts, self.timeline.state, is_generated, host.publish)
        self._handing_back = HandingBack(self.gate, self.conversation, self.timeline.state, self.secrets)
        self._steering = Steering(
            self.gate,
            self.requests,
            self.approvals,
            self.questions,
            self.dispatcher,
            self.conversation,
            self._handing_back,
            host.publish,
        )
        self._targets = targets
        self._machines = machines
        self._monitors = monitors
        self._earlier = earlier
        self._recalling: asyncio.Task[None] | None = None
        self._watching_saves: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def recording(self) -> AsyncIterator[None]:
        """Keeps the journal open, and feeds it and the screens with all that the host publishes."""
        await self.journal.open(self.host.workspace.root)
        self.host.listeners.append(self._on_event)
        self.host.streams.recorder = self.timeline.record_items
        try:
            for event in self.journal.interrupted:
                self.host.publish(event)
            yield
        finally:
            self.host.listeners.remove(self._on_event)
            self.host.streams.recorder = None
            await self.journal.aclose()
            await asyncio.to_thread(self.attempts.store.close)

    @contextlib.asynccontextmanager
    async def serving(self, recovery: Coroutine[Any, Any, None]) -> AsyncIterator[None]:
        """Takes calls, and ends them on leaving. Calls wait for `recovery`, which reads the stored runs."""
        self._recovering = self.tasks.start(recovery)
        try:
            self._find_targets()
            self._policy_changed()
            self._handing_back.follow(self.gate.policy)
            self.tasks.start(self._follow_targets())
            self.tasks.start(keep_within_quota(self.host, self.journal, self.timeline.state))
            yield
        finally:
            await self.dispatcher.aclose()
            await self.tasks.aclose()

    async def recovered(self) -> None:
        """Waits for the stored runs. They are read while the screen is drawn, and any call may name one."""
        if not self._recovering.done():
            await asyncio.wait([self._recovering])

    async def call(
        self,
        actor: Actor,
        tool: str,
        arguments: Mapping[str, Any],
        on_progress: Callable[[Progress], None] | None = None,
        recipient: Recipient = UNCUT,
    ) -> Json:
        """Makes a call, and returns its result, failed or not. Cancelling this cancels the call."""
        await self.recovered()
        operation = self.dispatcher.operations.get(tool)
        in_background = bool(operation and operation.slow and arguments.get(BACKGROUND) is True)
        active = self.dispatcher.start(actor, tool, arguments, None if in_background else on_progress)
        try:
            if in_background:
                await active.admitted.wait()
            if in_background and active.record.ended_at is None:
                self.background.keep(active)
                with contextlib.suppress(WorkbenchError):
                    await self.journal.flush()
                result = {"ok": True, **to_wire(progress_of(active))}
            else:
                result = await asyncio.shield(active.result)
        except asyncio.CancelledError:
            active.cancel("The client cancelled this call, or went away.")
            raise
        return await self.delivery(actor, recipient, failed=not result["ok"]).of_call(
            active, arguments, result
        )

    def delivery(self, actor: Actor, recipient: Recipient, *, failed: bool) -> Delivery:
        root = self.host.workspace.root
        return Delivery(
            root, self.gate, self.conversation, self.dispatcher, self.background, actor, recipient, failed
        )

    def control(self, actor: Actor, control: Control) -> None:
        if actor.role != "person":
            raise only_watching()
        self._steering.steer(actor, control)

    def updates(self, actor: Actor) -> AsyncIterator[events.Update]:
        """Yields the session's events. Only a screen with control gets the work of earlier sessions too.

        A watcher does not, since masking cannot know every secret of an earlier session.
        """
        is_screen = self.presence.is_screen(actor)
        if is_screen and not self._recalling:
            self._recalling = self.tasks.start(self._recall())
        return self.timeline.updates(with_earlier=is_screen, as_onlooker=actor.role == "watcher")

    async def read(
        self, kind: StreamKind[T], key: str, cursor: int, wait_s: float, limit: int, by: Actor | None = None
    ) -> Batch[T]:
        target = self.timeline.state.targets.get(key)
        if target and kind.name in (THREADS.name, LOG.name):
            self._monitors.start_polling(key)
        elif target and kind.name == CONSOLE.name and target.kind == "qemu":
            with contextlib.suppress(WorkbenchError):
                await self._machines.follow_console(key)
        stream: Stream[Any] | None = None
        if kind.name == OUTPUT.name and by and self.presence.is_screen(by):
            stream = self._earlier.output.get(key)
        stream = stream or self.host.streams.get(kind, key)
        return await stream.follow(cursor, min(wait_s, MAX_READ_WAIT_S), min(limit, MAX_READ_ITEMS))

    def leave(self, actor: Actor) -> None:
        """Ends the background calls and grants of a client that has gone for good."""
        self.requests.withdraw(lambda request: request.actor.id == actor.id)
        self.requests.set_reading(actor, None)
        self.dispatcher.cancel_where(lambda call: call.actor.id == actor.id, "The client went away.")
        self.presence.leave(actor)
        self.gate.revoke(lambda grant: grant.agent.id == actor.id)

    async def _recall(self) -> None:
        await asyncio.wait([self._recovering])
        lost = await self.journal.read_earlier(read_lost_runs)
        await self._earlier.publish(lost, known=self.timeline.state.runs)
        for attempt in await self.attempts.recall():
            self.host.publish(events.AttemptChanged(attempt))

    def _on_event(self, event: events.Event) -> None:
        is_ours = not isinstance(event, events.CallChanged) or event.call.id in self.dispatcher.active
        if is_ours and isinstance(event, events.CallChanged) and event.call.ended_at:
            # The attempt ends first, since a replay stops just after each call.
            self.attempts.call_ended(event.call)
        elif isinstance(event, events.RunChanged):
            self.attempts.note_run(event.run)
        self.timeline.publish(event)
        if isinstance(event, events.TargetRemoved):
            self.gate.revoke(lambda grant: event.name in grant.subjects)
        elif isinstance(event, events.TargetChanged):
            self._policy_changed()
        elif is_ours:
            self._handing_back.on_event(event)

    def _clients_changed(self) -> None:
        self.host.publish(events.ClientsChanged(self.presence.actors))
        self._watch_saves_while_seen()
        self._policy_changed()

    def _watch_saves_while_seen(self) -> None:
        """Listens for saves only while somebody looks, so that a single command does not pay for it."""
        is_seen = self.presence.has_screen or any(actor.role == "watcher" for actor in self.presence.actors)
        if is_seen and not self._watching_saves:
            self._watching_saves = self.tasks.start(self.saves.run())
        elif self._watching_saves and not is_seen:
            self._watching_saves.cancel()
            self._watching_saves, self.saves = None, self.saves.afresh()

    def _policy_changed(self) -> None:
        self.requests.reconsider()
        self.approvals.reconsider()
        if (policy := self.gate.policy) != self.timeline.state.policy:
            self.host.publish(events.PolicyChanged(policy))

    def _find_targets(self) -> None:
        names, known = self._targets.names(), self.timeline.state.targets
        for name in [name for name in known if name not in names]:
            self.host.publish(events.TargetRemoved(name))
        for name in [name for name in names if name not in known]:
            with contextlib.suppress(WorkbenchError):
                self.host.publish(events.TargetChanged(self._targets.info(name)))

    async def _follow_targets(self) -> None:
        """Keeps the list of targets current, since another workspace may add or remove one."""
        while True:
            await asyncio.sleep(TARGETS_PERIOD_S)
            self._find_targets()
