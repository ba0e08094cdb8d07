"""Which agent an HTTP request comes from."""

import time

from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS

from qnx_workbench.mcp_server.server import Context, client_name
from qnx_workbench.model.calls import Actor
from qnx_workbench.session.workbench import Workbench

ABSENT_AFTER_S = 1800
MAX_AGENTS = 64


class HttpAgents:
    """An agent is its MCP session. Without one there is only its name, which others may give too.

    A TCP connection will not do: clients open a new one at any time, and a proxy shares one among many.
    """

    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench
        self._known: dict[str, tuple[Actor, float]] = {}

    def identify(self, context: Context) -> Actor:
        # In later revisions the SDK neither issues nor checks this header.
        has_session = context.protocol_version in HANDSHAKE_PROTOCOL_VERSIONS
        session = context.request.headers.get("mcp-session-id") if context.request and has_session else None
        name = client_name(context)
        key = f"session:{session}" if session else f"name:{name}"
        known = self._known.pop(key, None)
        actor = known[0] if known else self._workbench.presence.join(name, "agent", shared=not session)
        self._known[key] = (actor, time.monotonic())
        self._forget_absent()
        return actor

    def end_session(self, session: str) -> None:
        self._forget(f"session:{session}")

    def _forget(self, key: str) -> None:
        if known := self._known.pop(key, None):
            self._workbench.leave(known[0])

    def _forget_absent(self) -> None:
        busy = {call.record.actor.id for call in self._workbench.dispatcher.active.values()}
        for key, (actor, seen_at) in list(self._known.items())[:-1]:
            if actor.id not in busy and (
                len(self._known) > MAX_AGENTS or time.monotonic() - seen_at > ABSENT_AFTER_S
            ):
                self._forget(key)
