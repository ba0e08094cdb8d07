"""MCP over Streamable HTTP, on loopback, behind a bearer token."""

import asyncio
import contextlib
import hmac
import socket
import time
from collections.abc import AsyncIterator, Iterator

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from mcp.types.version import HANDSHAKE_PROTOCOL_VERSIONS
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from qnx_workbench.host.accepting import IdleConnections, accepting
from qnx_workbench.host.claims import http_token
from qnx_workbench.mcp_server.server import DISCONNECTED, Context, client_name, create_server
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.results.forms import FORMS, http_path
from qnx_workbench.session.workbench import Workbench

# Clients should be the ones to close: a call sent on a connection that we have just closed is lost.
IDLE_CONNECTION_S = 120
_LOOPBACK = ("127.0.0.1", "localhost")
_CONNECTION = "qnx_workbench.connection"
ABSENT_AFTER_S = 1800
MAX_AGENTS = 64


class HttpAgents:
    """Tells agents apart by their MCP session, or else by their name, which others may give too.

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


class _Connection(H11Protocol):
    """A connection, which counts as idle and may be closed unless a POST with the token is being answered.

    Connections that have shown the token are limited apart, so that no stranger can push them out.
    """

    def __init__(self, server: "_Server") -> None:
        super().__init__(server.config, server.server_state, {_CONNECTION: self})
        self._strangers, self._known = server.strangers, server.known
        self._answering: set[object] = set()

    def note_request(self, request: object, *, answering: bool, listening: bool = False) -> None:
        """Notes how a request stands. With pipelining, one may begin before the one before it has ended."""
        (self._answering.add if answering else self._answering.discard)(request)
        self._strangers.discard(self.transport)
        if self._answering:
            self._known.discard(self.transport)
        else:
            # A client holds a GET open for its whole session, and reports an error when that is cut.
            self._known.add(self.transport, times_out=not listening)


class _Guard:
    """Checks the token, and tells a call when its client has gone."""

    def __init__(self, app: ASGIApp, token: str, agents: HttpAgents) -> None:
        self._app = app
        self._expected = token.encode()
        self._agents = agents

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        headers = dict(scope["headers"])
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._expected):
            hint = "Send the header that `qnx-workbench connect CLIENT --http PORT` prints."
            refusal = JSONResponse(
                {"error": "invalid_token", "hint": hint}, 401, {"WWW-Authenticate": "Bearer"}
            )
            return await refusal(scope, receive, send)
        gone = scope[DISCONNECTED] = asyncio.Event()
        connection: _Connection = scope["state"][_CONNECTION]
        connection.note_request(gone, answering=False, listening=scope["method"] == "GET")

        async def watched_receive() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                gone.set()
            elif scope["method"] == "POST" and not message.get("more_body"):
                connection.note_request(gone, answering=True)
            return message

        try:
            return await self._app(scope, watched_receive, send)
        finally:
            gone.set()
            connection.note_request(gone, answering=False)
            if scope["method"] == "DELETE":
                self._agents.end_session(headers.get(b"mcp-session-id", b"").decode(errors="replace"))


class _Server(uvicorn.Server):
    """uvicorn, with our own accepting."""

    def __init__(self, config: uvicorn.Config, listener: socket.socket) -> None:
        super().__init__(config)
        self._listener = listener
        self.strangers = IdleConnections(IDLE_CONNECTION_S)
        self.known = IdleConnections(IDLE_CONNECTION_S)

    async def main_loop(self) -> None:
        async with accepting(self._listener, lambda: _Connection(self), self.strangers, self.known):
            await super().main_loop()

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the screen, which must restore the terminal."""
        yield


@contextlib.asynccontextmanager
async def serve_http(workbench: Workbench, port: int) -> AsyncIterator[str]:
    """Serves MCP on a port of loopback, and yields its URL."""
    token = http_token(workbench.host.locations)
    workbench.secrets.add(token)
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        security = TransportSecuritySettings(
            enable_dns_rebinding_protection=True,
            # Any port, since `ssh -L` may give the client another.
            allowed_hosts=[f"{name}:*" for name in _LOOPBACK],
            allowed_origins=[f"http://{name}:{port}" for name in _LOOPBACK],
        )
        agents = HttpAgents(workbench)
        app = _one_address_for_each_form(workbench, agents, security)
        config = uvicorn.Config(
            _Guard(app, token, agents),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_keep_alive=IDLE_CONNECTION_S,
            timeout_graceful_shutdown=1,
        )
        server = _Server(config, listener)
        serving = asyncio.create_task(server.serve(sockets=[]))
        try:
            yield f"http://127.0.0.1:{port}{http_path('full')}"
        finally:
            server.should_exit = True
            await serving


def _one_address_for_each_form(
    workbench: Workbench, agents: HttpAgents, security: TransportSecuritySettings
) -> Starlette:
    apps = [
        create_server(workbench, agents.identify, form).streamable_http_app(
            streamable_http_path=http_path(form), transport_security=security
        )
        for form in FORMS
    ]

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with contextlib.AsyncExitStack() as stack:
            for app in apps:
                await stack.enter_async_context(app.router.lifespan_context(app))
            yield

    return Starlette(routes=[route for app in apps for route in app.routes], lifespan=lifespan)


def _listen(port: int) -> socket.socket:
    # asyncio turns off Nagle's delay only when the socket's protocol says TCP.
    listener = socket.socket(socket.AF_INET, socket.SOCK_STREAM, socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(("127.0.0.1", port))
        listener.listen()
    except OSError as error:
        listener.close()
        message = f"Cannot listen on port {port}: {error.strerror}."
        raise WorkbenchError("config_error", message, "Give --http another port.") from error
    return listener
