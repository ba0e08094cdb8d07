"""The lasting connection to one target: made on first use, made again after a loss, with back-off."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from qnx_workbench.host.activity import current_activity
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import NOT_ROOT, suggest_sudo
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.target import Identity, NativeProgram, Target, identify
from qnx_workbench.transport.protocol import Connection, Transport
from qnx_workbench.transport.sudo import SudoTransport

FIRST_RETRY_S = 0.5
LONGEST_RETRY_S = 15.0
# A refused key stays refused, and tools such as fail2ban count the attempts.
REFUSED_RETRY_S = 60.0


Native = Callable[[Target, NativeProgram], Awaitable[str]]
Opener = Callable[[TargetRecord], Awaitable[tuple[TargetRecord, Connection]]]
"""Connects, and gives the record as it stands afterwards: a virtual target's address is found on the way."""


@dataclass(frozen=True)
class _Up:
    record: TargetRecord
    connection: Connection
    target: Target


class Link:
    """Holds one target's connection, its sudo password and its last failure."""

    def __init__(
        self, open_connection: Opener, native: Native, on_change: Callable[[], None], workspace_key: str
    ) -> None:
        self._workspace_key = workspace_key
        self._open = open_connection
        self._native = native
        self._on_change = on_change
        self._turn = asyncio.Lock()
        self._up: _Up | None = None
        self._sudo_password: str | None = None
        self._sudo_note: str | None = None
        self._failures = 0
        self._failed_at = self._retry_at = float("-inf")
        self.failure: WorkbenchError | None = None

    @property
    def is_up(self) -> bool:
        return bool(self._up and self._up.connection.alive)

    @property
    def notes(self) -> tuple[str, ...]:
        if not (self._up and self.is_up):
            return ()
        target = self._up.target
        limited = target.uid != 0 and target.kind != "local" and not target.elevated
        usual = f"{NOT_ROOT[target.os]} {suggest_sudo(target.name)}" if limited else None
        return (*target.notes, *filter(None, [self._sudo_note or usual]))

    @property
    def elevated(self) -> bool:
        return bool(self._up and self._up.target.elevated)

    async def connect(self, record: TargetRecord) -> Target:
        """Connects if need be. A poller waits out the back-off; a call does not: the fault may be mended."""
        if up := self._serving(record):
            return up.target
        asked_at = time.monotonic()
        async with self._turn:
            if up := self._serving(record):
                return up.target
            backing_off = asked_at < self._retry_at and current_activity.get() is None
            # Those who queued behind a failed attempt share its answer.
            if self.failure and (backing_off or self._failed_at >= asked_at):
                problem = self.failure
                raise WorkbenchError(problem.code, problem.message, problem.hint, details=problem.details)
            await self._drop()
            try:
                self._up = await self._bring_up(record)
            except WorkbenchError as error:
                self._failures += 1
                delay_s = min(FIRST_RETRY_S * 2 ** min(self._failures - 1, 10), LONGEST_RETRY_S)
                self._note_failure(error, REFUSED_RETRY_S if error.code == "ssh_failed" else delay_s)
                raise
            self.failure, self._failures = None, 0
            self._on_change()
            return self._up.target

    async def use_sudo(self, record: TargetRecord, password: str | None) -> None:
        """Turns sudo on or off, as `record` says, without disturbing what runs on the connection."""
        await self.connect(record)
        async with self._turn:
            if not (up := self._up):
                raise WorkbenchError("target_down", f"The link to {record.name} was closed.", "Try again.")
            elevated = await _elevate(up.connection, record.name, password) if record.sudo else None
            self._sudo_password, self._sudo_note = password if record.sudo else None, None
            target = self._make_target(record, up.connection, up.target, elevated)
            self._up = replace(up, record=record, target=target)
            await up.target.platform.aclose()

    async def reset(self) -> None:
        """Closes the connection and forgets the back-off."""
        self.failure, self._failures = None, 0
        await self._drop()

    def _serving(self, record: TargetRecord) -> _Up | None:
        up = self._up
        return up if up and up.connection.alive and up.record.is_same_login(record) else None

    async def _bring_up(self, record: TargetRecord) -> _Up:
        record, connection = await self._open(record)
        try:
            identity = await identify(connection)
            elevated, self._sudo_note = None, None
            if record.sudo:
                try:
                    elevated = await _elevate(connection, record.name, self._sudo_password)
                except WorkbenchError as error:
                    self._sudo_password, self._sudo_note = None, f"sudo is off: {error.message} {error.hint}"
            target = self._make_target(record, connection, identity, elevated)
        except BaseException:
            await connection.aclose()
            raise
        connection.when_lost(lambda error: self._note_failure(error, 0))
        return _Up(record, connection, target)

    def _make_target(
        self, record: TargetRecord, connection: Connection, identity: Identity, elevated: Transport | None
    ) -> Target:
        transport, uid = (elevated, 0) if elevated else (connection, identity.uid)
        # A board has one log for all its users, but on the host only a workspace's own programs matter.
        logs = f"{identity.scratch}/slog2" + (f"-{self._workspace_key}" if record.kind == "local" else "")
        platform = SYSTEMS[identity.os].create_platform(
            transport, record.name, uid, logs, lambda: target.native("runner")
        )
        target: Target = Target(
            name=record.name,
            kind=record.kind,
            os=identity.os,
            arch=identity.arch,
            release=identity.release,
            uid=identity.uid,
            scratch=identity.scratch,
            log_directory=logs,
            notes=identity.notes,
            transport=connection,
            platform=platform,
            native=lambda program: self._native(target, program),
            elevated=elevated,
        )
        return target

    def _note_failure(self, error: WorkbenchError, delay_s: float) -> None:
        self.failure = error
        self._failed_at = time.monotonic()
        self._retry_at = self._failed_at + delay_s
        self._on_change()

    async def _drop(self) -> None:
        up, self._up = self._up, None
        if up:
            # The connection goes first, so that a platform does not wait on a machine that is frozen.
            await up.connection.aclose()
            await up.target.platform.aclose()


async def _elevate(connection: Connection, name: str, password: str | None) -> Transport:
    elevated = SudoTransport(connection, name, password)
    result = await elevated.run(["id", "-u"])
    if result.text.strip() != "0":
        message = f"sudo does not give root: `id -u` said {result.complaint}."
        raise WorkbenchError("remote_failed", message, "Check the target's sudoers file.")
    return elevated
