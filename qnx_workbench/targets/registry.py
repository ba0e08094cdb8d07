"""The targets that this user has, and the lasting link to each."""

import asyncio
import contextlib
import os
import re
import time
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import TYPE_CHECKING

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.events import TargetChanged, TargetRemoved
from qnx_workbench.model.targets import LOCAL, NAME_PATTERN, Arch, TargetInfo, TargetState
from qnx_workbench.targets import guests, locks
from qnx_workbench.targets.addresses import Destination, account
from qnx_workbench.targets.discovery import DiscoveredTargets
from qnx_workbench.targets.link import Link, Native
from qnx_workbench.targets.privileges import describe_privileges
from qnx_workbench.targets.records import RecordStore, TargetRecord, check_name, name_taken
from qnx_workbench.targets.target import Target, read_uname
from qnx_workbench.transport.endpoint import Route, fingerprint_of
from qnx_workbench.transport.local import LocalTransport
from qnx_workbench.transport.protocol import Connection

if TYPE_CHECKING:
    from qnx_workbench.targets.dialer import TargetDialer


class Registry:
    """Finds targets by name, stores their records, locks them and connects to them."""

    def __init__(self, host: Host, native: Native) -> None:
        self._host = host
        self._native = native
        self._store = RecordStore(host.locations.targets)
        self._discovered = DiscoveredTargets(host)
        self._links: dict[str, Link] = {}
        self._dialer: TargetDialer | None = None
        self._local = _describe_this_machine()

    def names(self) -> list[str]:
        found = {*self._store.names(), *self._discovered.names()} - {LOCAL}
        return [LOCAL, *sorted(name for name in found if re.fullmatch(NAME_PATTERN, name))]

    def find(self, name: str) -> TargetRecord | None:
        if name == LOCAL:
            return self._local
        return self._store.load(name) or self._discovered.load(name)

    def refuse_taken(self, name: str) -> None:
        if self.find(name) or (self._host.locations.targets / name).exists():
            raise name_taken(name)

    def record(self, name: str) -> TargetRecord:
        if record := self.find(name):
            return record
        # Other names stay out of the message: some may be hidden from the caller.
        hint = "target_list or `qnx-workbench target list` names them, and `target add` adds a board."
        raise WorkbenchError("target_not_found", f"There is no target named {name}.", hint)

    def save(self, record: TargetRecord) -> None:
        self._store.save(record)
        self.announce(record.name)

    def forget(self, name: str) -> None:
        self._store.delete(name)
        self._discovered.delete_board(name)
        if link := self._links.pop(name, None):
            self._host.tasks.start(link.reset())
        self._host.publish(TargetRemoved(name))

    def machine_ids(self, name: str) -> tuple[str, ...]:
        """Returns what stays the same when a machine is added under another name."""
        return (LOCAL,) if name == LOCAL else tuple(map(fingerprint_of, self.record(name).host_keys))

    def added_here(self, name: str) -> bool:
        return name == LOCAL or self.record(name).workspace == str(self._host.workspace.root)

    def address(self, name: str) -> str:
        route = self.record(name).route
        if not route:
            return "this machine" if name == LOCAL else "a virtual target with no address yet"
        return " via ".join(hop.address for hop in reversed(route))

    def info(self, name: str) -> TargetInfo:
        """Returns what is known without asking the target."""
        record, link = self.record(name), self._link(name)
        state: TargetState = "running" if link.is_up or name == LOCAL else "registered"
        qemu_pid = None
        if record.kind == "qemu":
            state, qemu_pid = guests.machine_state(record)
        if link.failure and not link.is_up and state in ("running", "registered"):
            state = "unreachable"
        remote = record.host is not None
        return TargetInfo(
            name=name,
            kind=record.kind,
            os=record.os,
            state=state,
            arch=record.arch,
            qemu_pid=qemu_pid,
            ram=record.ram,
            cpus=record.cpus,
            mac=record.mac,
            ip=record.host,
            directory=record.directory,
            host_key_policy=record.host_key_policy,
            privileges=describe_privileges(self._host.configuration, record.user),
            host=record.host,
            port=record.port if remote else None,
            login_user=record.user if remote else None,
            sudo=True if link.elevated else None,
            actions=tuple(self._host.configuration.actions.get(name, ())) or None,
            ssh=link.failure.problem if link.failure and state == "unreachable" else None,
            note=" ".join(link.notes) or None,
        )

    async def status(self, name: str) -> TargetInfo:
        """Asks the target how it is. A failure is returned in `ssh`, and is not raised."""
        info = self.info(name)
        if info.state != "stopped":
            try:
                info = await self._probe(name)
            except WorkbenchError as error:
                if error.code == "host_key_missing":
                    raise
                info = replace(self.info(name), ssh=error.problem)
        self._host.publish(TargetChanged(info))
        return info

    async def connect(self, name: str) -> Target:
        target = await self._link(name).connect(record := self.record(name))
        if target.release != record.release:
            # A full disk must not cost the connection.
            with contextlib.suppress(WorkbenchError):
                if stored := self._store.load(name):
                    self._store.save(replace(stored, release=target.release))
        return target

    async def disconnect(self, name: str) -> None:
        """Closes the target's link, and forgets the back-off."""
        if link := self._links.get(name):
            await link.reset()

    async def use_sudo(self, name: str, *, enable: bool, password: str | None = None) -> None:
        record = replace(self.record(name), sudo=enable)
        await self._link(name).use_sudo(record, password)
        if name == LOCAL:
            self._local = record
            self.announce(name)
        else:
            self.save(replace(self.record(name), sudo=enable))

    @contextlib.asynccontextmanager
    async def lock(
        self, name: str, *, exclusive: bool = False, holder: str, wait_s: float | None = None
    ) -> AsyncIterator[None]:
        """Locks a target: exclusively to create, start, stop or remove it, else shared. `local` has none."""
        if name == LOCAL:
            yield
            return
        check_name(name)
        wait_s = locks.LOCK_WAIT_S if wait_s is None else wait_s
        folder = self._store.folder / "locks" / name
        may_be_gone = True
        try:
            async with locks.hold(folder, exclusive=exclusive, holder=holder, wait_s=wait_s):
                yield
            may_be_gone = exclusive
        finally:
            if may_be_gone and name not in self.names():
                locks.remove(folder)

    @contextlib.asynccontextmanager
    async def using(self, name: str, holder: str) -> AsyncIterator[Target]:
        """Gives the target, connected, and safe from being stopped or removed meanwhile."""
        async with self.lock(name, holder=holder):
            yield await self.connect(name)

    async def dialer(self) -> "TargetDialer":
        """Returns the dialer. It is loaded on first use, in a thread: asyncssh takes a third of a second."""
        dialer = self._dialer or await asyncio.to_thread(_load_dialer, self._host)
        self._dialer = self._dialer or dialer  # Another call may have loaded one meanwhile.
        return self._dialer

    async def find_route(self, record: TargetRecord) -> tuple[TargetRecord, Route]:
        """Returns the record of a board or a guest as it is now, and the route to log in by."""
        dialer, name = await self.dialer(), record.name
        found = await guests.locate(self._host, record) if record.kind == "qemu" else record
        if not found.route:
            raise WorkbenchError("target_down", f"{name} has no address.", "Start it with target_start.")
        trusts_first_use = self._host.configuration.trust_first_use
        if not found.host_keys and (trusts_first_use or guests.may_pin_first_key(found)):
            pin = await dialer.read_host_key(found.route)
            found = replace(found, host_keys=(pin,), host_key_policy="first_use")
        if found != record:
            self.save(found)
        return found, await dialer.current_route(found)

    async def register(
        self, name: str, route: Route, arch: Arch | None, password: str | None, added_as: Destination | None
    ) -> None:
        """Adds a board. Nothing is stored until its first login has worked."""
        self.refuse_taken(name)
        async with self.lock(name, exclusive=True, holder="adding it"):
            self.refuse_taken(name)
            record = await (await self.dialer()).first_login(name, route, arch, password, added_as)
            await self.disconnect(name)
            self.save(record)

    def announce(self, name: str) -> None:
        """Tells the screens how a target is, unless another workbench has removed it meanwhile."""
        with contextlib.suppress(WorkbenchError):
            self._host.publish(TargetChanged(self.info(name)))

    async def aclose(self) -> None:
        await asyncio.gather(*(link.reset() for link in self._links.values()))

    def _link(self, name: str) -> Link:
        if name not in self._links:
            key = self._host.locations.session.name
            self._links[name] = Link(self._open, self._native, lambda: self.announce(name), key)
        return self._links[name]

    async def _open(self, record: TargetRecord) -> tuple[TargetRecord, Connection]:
        if record.kind == "local":
            return record, LocalTransport(self._host.environment)
        name, (found, route) = record.name, await self.find_route(record)
        connection = await (await self.dialer()).connect(route, name)
        # A full disk must not cost the connection.
        with contextlib.suppress(WorkbenchError):
            if (moved := found.with_route(route)) != found and self.find(name) == found:
                self.save(moved)
        return moved, connection

    async def _probe(self, name: str) -> TargetInfo:
        target = await self.connect(name)
        started = time.monotonic()
        await target.transport.run(["sh", "-c", ":"], timeout_s=20)
        latency_ms = round((time.monotonic() - started) * 1000, 1)
        facts = await target.platform.describe()
        return replace(
            self.info(name),
            os=target.os,
            arch=target.arch,
            ssh=None if name == LOCAL else "ok",
            uname=facts.uname,
            machine=facts.machine,
            target_time=facts.target_time,
            dumper_running=facts.dumper_running,
            dumper_args=facts.dumper_args,
            core_naming=facts.core_naming,
            release=facts.release,
            board=facts.board,
            free_bytes=facts.free_bytes,
            total_bytes=facts.total_bytes,
            latency_ms=latency_ms,
        )


def _load_dialer(host: Host) -> "TargetDialer":
    from qnx_workbench.targets.dialer import create_dialer

    return create_dialer(host)


def _describe_this_machine() -> TargetRecord:
    system, arch = read_uname(" ".join(os.uname()))
    user = account().pw_name or str(os.getuid())
    return TargetRecord(name=LOCAL, kind="local", os=system, arch=arch, user=user)
