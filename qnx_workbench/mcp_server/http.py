"""MCP over Streamable HTTP, on loopback, behind a bearer token."""

import asyncio
import contextlib
import hmac
import socket
import time
from collections.abc import AsyncIterator, Iterator

import uvicorn
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from qnx_workbench.host.token import http_token
from qnx_workbench.mcp_server.server import DISCONNECTED, Context, client_name, create_server
from qnx_workbench.model.calls import Actor
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.session.results.forms import FORMS, http_path
from qnx_workbench.session.workbench import Workbench

ABSENT_AFTER_S = 1800
MAX_AGENTS = 64
# Clients should be the ones to close: a call sent on a connection that we have just closed is lost.
IDLE_CONNECTION_S = 120
_LOOPBACK = ("127.0.0.1", "localhost")


class _Agents:
    """HTTP has no connection to know an agent by: it is its session, or else the name that it gives."""

    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench
        self._known: dict[str, tuple[Actor, float]] = {}

    def identify(self, context: Context) -> Actor:
        session = context.request.headers.get("mcp-session-id") if context.request else None
        key = session or f"name:{client_name(context)}"
        known = self._known.pop(key, None)
        actor = known[0] if known else self._workbench.presence.join(client_name(context), "agent")
        self._known[key] = (actor, time.monotonic())
        self._forget_absent()
        return actor

    def forget(self, key: str) -> None:
        if known := self._known.pop(key, None):
            self._workbench.leave(known[0])

    def _forget_absent(self) -> None:
        busy = {flight.record.actor.id for flight in self._workbench.dispatcher.flights.values()}
        for key, (actor, seen_at) in list(self._known.items())[:-1]:
            if actor.id not in busy and (
                len(self._known) > MAX_AGENTS or time.monotonic() - seen_at > ABSENT_AFTER_S
            ):
                self.forget(key)


class _Guard:
    """Checks the token, and tells a call when its client has gone."""

    def __init__(self, app: ASGIApp, token: str, agents: _Agents) -> None:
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

        async def watched_receive() -> Message:
            message = await receive()
            if message["type"] == "http.disconnect":
                gone.set()
            return message

        try:
            return await self._app(scope, watched_receive, send)
        finally:
            gone.set()
            if scope["method"] == "DELETE":
                self._agents.forget(headers.get(b"mcp-session-id", b"").decode(errors="replace"))


class _QuietServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Signals are the screen's, which must restore the terminal."""
        yield


@contextlib.asynccontextmanager
async def serve_http(workbench: Workbench, port: int) -> AsyncIterator[str]:
    """Yields the URL."""
    token = http_token(workbench.bench.host.locations)
    workbench.secrets.add(token)
    with _listen(port) as listener:
        port = listener.getsockname()[1]
        security = TransportSecuritySettings(
            enable_dns_rebinding_protection=True,
            # Any port, since `ssh -L` may give the client another.
            allowed_hosts=[f"{name}:*" for name in _LOOPBACK],
            allowed_origins=[f"http://{name}:{port}" for name in _LOOPBACK],
        )
        agents = _Agents(workbench)
        app = _one_address_for_each_form(workbench, agents, security)
        config = uvicorn.Config(
            _Guard(app, token, agents),
            log_config=None,
            access_log=False,
            ws="none",
            timeout_keep_alive=IDLE_CONNECTION_S,
            timeout_graceful_shutdown=1,
        )
        server = _QuietServer(config)
        serving = asyncio.create_task(server.serve(sockets=[listener]))
        try:
            yield f"http://127.0.0.1:{port}{http_path('full')}"
        finally:
            server.should_exit = True
            await serving


def _one_address_for_each_form(
    workbench: Workbench, agents: _Agents, security: TransportSecuritySettings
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
