"""Follows each call that builds or runs a program, from its card to its outcome, as an attempt."""

import asyncio
import contextlib
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from qnx_workbench.model.attempts import Attempt, AttemptKind, AttemptState
from qnx_workbench.model.calls import CallRecord
from qnx_workbench.model.changes import Changes, Diff
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.events import AttemptChanged, Event
from qnx_workbench.model.runs import RunSummary
from qnx_workbench.model.state import MAX_ATTEMPTS
from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.calls.operation import Call
from qnx_workbench.session.changes.diffs import EXACT, Differ
from qnx_workbench.session.changes.outcomes import Outcome, outcome_of_error
from qnx_workbench.session.changes.store import Listing, Snapshot, SourceStore
from qnx_workbench.session.changes.store_file import NotKept
from qnx_workbench.session.journal.file import read_attempts
from qnx_workbench.session.journal.writer import Journal
from qnx_workbench.session.secrets.known import Secrets

Output = dict[str, str]

MAX_ARGS = 20
MAX_ARG_CHARACTERS = 200


@dataclass(frozen=True, kw_only=True)
class Subject:
    """What a call builds or runs."""

    kind: AttemptKind
    program: str
    args: tuple[str, ...] = ()
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those of its arguments that can change its outcome, as JSON."""


@dataclass
class _Open:
    """An attempt that has not ended."""

    attempt: Attempt
    snapshots: dict[str, Snapshot] = field(default_factory=dict)
    problem: str | None = None
    outlasts_call: bool = False


class Attempts:
    """Keeps each attempt's sources, compares them with those of the attempt before, and publishes it."""

    def __init__(
        self, store: SourceStore, journal: Journal, secrets: Secrets, publish: Callable[[Event], None]
    ) -> None:
        self.store = store
        self._journal = journal
        self._secrets = secrets
        self._publish = publish
        self._open: dict[int, _Open] = {}
        self._known: dict[int, Attempt] = {}
        self._being_read: Attempt | None = None
        """The latest attempt whose call ended while the person read its card. Its retry may differ."""
        self._has_recalled = False

    async def recall(self) -> list[Attempt]:
        """Returns the attempts of earlier sessions, which are read from the journal on first use."""
        if not self._has_recalled:
            found = await self._journal.read_earlier(partial(read_attempts, limit=MAX_ATTEMPTS))
            earlier = [replace(attempt.as_left(), earlier=True) for attempt in found]
            self._known = {attempt.id: attempt for attempt in earlier} | self._known
            self._has_recalled = True
        return [attempt for attempt in self._known.values() if attempt.earlier]

    async def find(self, number: int, field: str, *, with_earlier: bool = True) -> Attempt:
        await self.recall()
        attempt = self._open[number].attempt if number in self._open else self._known.get(number)
        if attempt is None or (attempt.earlier and not with_earlier):
            hint = f"Use a number from the list of attempts. The last {MAX_ATTEMPTS} are kept."
            raise invalid_argument(field, f"there is no attempt {number}", hint)
        return attempt

    async def propose(self, call: Call, subject: Subject, listings: Iterable[Listing]) -> None:
        """Publishes what a call would run, for its card."""
        shown = self._open[call.id].attempt if call.id in self._open else None
        if self._being_read and (self._being_read.actor.id, self._being_read.program) == (
            call.actor.id,
            subject.program,
        ):
            shown, self._being_read = self._being_read, None
        self.begin(call, subject, "waiting")
        await self.add_sources(call, listings, shown_before=shown.snapshots if shown else None)

    def begin(self, call: Call, subject: Subject, state: AttemptState = "running") -> None:
        """Starts an attempt, or starts it afresh. It is published once it has sources, or has ended."""
        arguments = self._secrets.mask({name: value for name, value in subject.arguments.items() if value})
        attempt = Attempt(
            id=call.id,
            at=call.started_at,
            actor=call.actor,
            kind=subject.kind,
            program=to_wire(subject.program),
            state=state,
            args=tuple(word[:MAX_ARG_CHARACTERS] for word in subject.args[:MAX_ARGS]),
            purpose=call.purpose,
            argument_digests={name: _digest_of(value) for name, value in arguments.items()},
        )
        # Until its build has its lock, it has the sources of its card.
        if (shown := self._open.get(call.id)) and state == "running":
            self._update(replace(shown.attempt, state=state, meanwhile=None))
        else:
            self._open[call.id] = _Open(attempt)

    async def add_sources(
        self, call: Call, listings: Iterable[Listing], *, shown_before: Mapping[str, int] | None = None
    ) -> None:
        """Keeps more of an attempt's sources. `listings` is read in a thread, so it may block."""
        await self.recall()
        current, differ, known = self._open[call.id], Differ(self.store), list(self._known.values())

        def compare() -> Attempt:
            try:
                current.snapshots |= {listing.scope: self.store.take(listing) for listing in listings}
            except NotKept as reason:
                current.problem = str(reason)
            attempt = _with_diff(current, known, differ)
            meanwhile = differ.of_snapshots(shown_before, attempt.snapshots) if shown_before else None
            return replace(attempt, meanwhile=None if current.problem else meanwhile)

        attempt = await asyncio.to_thread(compare)
        self.learn_secrets(differ)
        self._update(attempt)

    async def changes_for(self, call: Call) -> Changes | None:
        """Returns how an attempt's sources differ from those with which the program last ran."""
        attempt = self._open[call.id].attempt
        ran = (other for other in reversed(self._known.values()) if other.run_id and other.id != attempt.id)
        last = next((other for other in ran if other.program == attempt.program and other.snapshots), None)
        if not (last and attempt.snapshots):
            return None
        diff = attempt.diff
        if last.id != attempt.since_id or diff is None:
            diff = await asyncio.to_thread(Differ(self.store).of_snapshots, last.snapshots, attempt.snapshots)
        return None if diff.problem else diff.as_changes(last.run_id)

    def note_run(self, run: RunSummary) -> None:
        """Notes which run an attempt has become. That is published with its next state."""
        current = self._open.get(run.call_id or 0)
        if current and current.attempt.kind == "run" and not run.service_of:
            current.attempt = replace(current.attempt, run_id=run.run_id)

    def go_on_after_call(self, call: Call) -> None:
        self._open[call.id].outlasts_call = True
        self._update(self._open[call.id].attempt)

    async def conclude(
        self, call: Call, run_id: str, read: Callable[[], Output], judge: Callable[[Output], Outcome]
    ) -> None:
        """Ends an attempt whose program has ended, and keeps its output for comparing. `read` may block."""

        def keep() -> Outcome:
            output = read()
            with contextlib.suppress(NotKept):
                self.store.keep_output(run_id, self._secrets.mask(output) | {EXACT: _digest_of(output)})
            return judge(output)

        self._end(call.id, await asyncio.to_thread(keep))

    def end(self, call: Call, outcome: Outcome) -> None:
        self._end(call.id, outcome)

    def call_ended(self, call: CallRecord) -> None:
        """Ends the attempt of a call that ran no program to its end."""
        if (current := self._open.get(call.id)) and not current.outlasts_call:
            if call.error and (call.error.details or {}).get("still_reading"):
                self._being_read = current.attempt
            self._end(call.id, outcome_of_error(call, has_begun=current.attempt.state == "running"))

    async def keep_backup(self, call: Call, of: Attempt, snapshots: Mapping[str, int]) -> None:
        """Lists the sources that a restore is about to overwrite, so that they can be restored in turn."""
        self._update(
            Attempt(
                id=call.id,
                at=call.started_at,
                actor=call.actor,
                kind="overwritten",
                program=of.program,
                state="kept",
                ending="backup",
                line=f"the sources as they were before {of.name} was restored",
                snapshots=snapshots,
            )
        )
        # Nothing may be overwritten until a later workbench could find this too.
        await self._journal.flush()

    def learn_secrets(self, differ: Differ) -> None:
        for secret in differ.secrets.found:
            self._secrets.add(secret)

    def _end(self, number: int, outcome: Outcome) -> None:
        if current := self._open.pop(number, None):
            state, ending, line, signature = outcome
            self._update(replace(current.attempt, state=state, ending=ending, line=line, signature=signature))

    def _update(self, attempt: Attempt) -> None:
        if attempt.id in self._open:
            self._open[attempt.id].attempt = attempt
        if attempt.state in ("waiting", "not_run"):
            self._known.pop(attempt.id, None)
        else:
            self._known[attempt.id] = attempt
            if len(self._known) > MAX_ATTEMPTS:
                del self._known[next(iter(self._known))]
        self._publish(AttemptChanged(attempt))


def _with_diff(current: _Open, known: list[Attempt], differ: Differ) -> Attempt:
    """Returns an attempt with its sources so far, compared with those of the attempt before. This blocks."""
    attempt = current.attempt
    if current.problem:
        return replace(attempt, snapshots={}, fingerprint=None, diff=Diff(problem=current.problem))
    snapshots = {scope: snapshot.id for scope, snapshot in current.snapshots.items()}
    fingerprint = _digest_of({scope: snapshot.fingerprint for scope, snapshot in current.snapshots.items()})
    is_as_on_its_card = attempt.snapshots == snapshots
    attempt = replace(attempt, snapshots=snapshots, fingerprint=fingerprint if snapshots else None)
    if not (before := _attempt_before(attempt, known)) or (
        is_as_on_its_card and before.id == attempt.since_id
    ):
        return attempt
    ours, theirs = attempt.argument_digests, before.argument_digests
    is_alike = (before.kind, before.program) == (attempt.kind, attempt.program)
    others = sorted({name for name, _ in ours.items() ^ theirs.items()}) if is_alike else ()
    # Another program of the same project says nothing about this one's services.
    compared = (
        snapshots.keys() | before.snapshots.keys() if is_alike else snapshots.keys() & before.snapshots.keys()
    )
    old, new = (
        {scope: side[scope] for scope in compared & side.keys()} for side in (before.snapshots, snapshots)
    )
    diff = differ.of_snapshots(old, new)
    return replace(attempt, since=before.name, since_id=before.id, diff=diff, other_arguments=tuple(others))


def _attempt_before(attempt: Attempt, known: list[Attempt]) -> Attempt | None:
    """Returns the program's last attempt, or else the last one of any program from the same sources."""
    sharing = [
        other
        for other in reversed(known)
        if other.was_tried and other.id != attempt.id and other.snapshots.keys() & attempt.snapshots.keys()
    ]
    own = (
        other for other in sharing if other.kind == attempt.kind == "run" and other.program == attempt.program
    )
    return next(own, sharing[0] if sharing else None)


def _digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
