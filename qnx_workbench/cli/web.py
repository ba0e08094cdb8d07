"""The watching screen in a browser. Each visitor gets a `watch` process of their own, and nothing else."""

import asyncio
import contextlib
import hmac
import ipaddress
import re
import secrets
import signal
import socket
from collections.abc import Collection
from pathlib import Path

import textual_serve
from aiohttp import web
from aiohttp.typedefs import Handler

from qnx_workbench.cli.common import echo
from qnx_workbench.cli.web_screen import MAX_COLUMNS_OR_ROWS, show_in_browser
from qnx_workbench.host.accepting import IdleConnections, accepting
from qnx_workbench.model.errors import WorkbenchError

MAX_BROWSERS = 16
IDLE_CONNECTION_S = 120
_PAGE = """<!DOCTYPE html>
<html><head><meta charset="utf-8"><title>qnx-workbench (watching)</title>
<link rel="stylesheet" href="static/css/xterm.css"><script src="static/js/textual.js"></script>
<style>
html, body, #terminal { margin: 0; width: 100%; height: 100%; overflow: hidden }
body { background: #111; color: #ddd }
@font-face { font-family: "Roboto Mono"; src: url("static/fonts/RobotoMono-VariableFont_wght.ttf") }
.closed { display: none; position: absolute; inset: 40% 0 auto; padding: 1em; z-index: 9;
  text-align: center; font: 18px sans-serif; background: #333 }
body.-closed .closed { display: block }
</style></head><body>
<div class="closed">The screen has closed. Reload to watch again.</div>
<div id="terminal" class="textual-terminal" data-font-size="15"></div>
<script>
document.getElementById("terminal").dataset.sessionWebsocketUrl =
  location.origin.replace(/^http/, "ws") + location.pathname + "ws";
</script></body></html>"""


class _Site:
    """textual-serve's terminal, without its download route or its outside fonts."""

    def __init__(self, workspace: str, names: Collection[str]) -> None:
        self.token = secrets.token_urlsafe(24)
        self.idle = IdleConnections(IDLE_CONNECTION_S)
        self._workspace = workspace
        self._names = names
        self._browsers = 0
        # In the path and not in a cookie, which every other port of this host would be sent too.
        self.app = web.Application(middlewares=[self._guard])
        self.app.router.add_get(f"/{self.token}/", self._page)
        self.app.router.add_get(f"/{self.token}/ws", self._socket)
        self.app.router.add_static(f"/{self.token}/static", Path(textual_serve.__file__).with_name("static"))

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        host = request.headers.get("Host", "").lower()
        if not _is_ours(host, self._names):
            text = "Use the host name that `qnx-workbench watch --web` printed, an IP address, or localhost."
            raise web.HTTPMisdirectedRequest(text=text)
        origins = (f"http://{host}", f"https://{host}")
        if request.headers.get("Origin", origins[0]).lower() not in origins:
            raise web.HTTPForbidden(text="Another page may not use this one. Open the address itself.")
        given = request.path.removeprefix("/").partition("/")[0]
        if not hmac.compare_digest(given.encode(errors="replace"), self.token.encode()):
            raise web.HTTPForbidden(text="Use the whole address that `qnx-workbench watch --web` printed.")
        if request.transport:
            self.idle.add(request.transport)
        return await handler(request)

    async def _page(self, request: web.Request) -> web.Response:
        return web.Response(text=_PAGE, content_type="text/html", headers={"Referrer-Policy": "no-referrer"})

    async def _socket(self, request: web.Request) -> web.StreamResponse:
        if self._browsers >= MAX_BROWSERS:
            raise web.HTTPServiceUnavailable(text=f"{MAX_BROWSERS} browsers are already watching.")
        sizes = [request.query.get("width", "80"), request.query.get("height", "24")]
        if not all(re.fullmatch(r"[0-9]{1,4}", size) and int(size) <= MAX_COLUMNS_OR_ROWS for size in sizes):
            text = f"The screen may have up to {MAX_COLUMNS_OR_ROWS} columns and rows."
            raise web.HTTPBadRequest(text=text)
        if request.transport:
            self.idle.discard(request.transport)
        self._browsers += 1
        try:
            return await show_in_browser(request, self._workspace, *map(int, sizes))
        finally:
            self._browsers -= 1
            if request.transport:
                self.idle.add(request.transport)


def _is_ours(host: str, names: Collection[str]) -> bool:
    """Whether a Host header names this server, on any port, since `ssh -L` may give the browser another.

    A stranger's page can have its own name resolve to this machine, but it cannot be served from our address.
    """
    name = re.sub(r":[0-9]+$", "", host)
    with contextlib.suppress(ValueError):
        ipaddress.ip_address(name.removeprefix("[").removesuffix("]"))
        return True
    return name in names


def _listen(host: str, port: int) -> socket.socket:
    try:
        found = socket.getaddrinfo(host or None, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        family, *_, address = min(found, key=lambda each: each[0] != socket.AF_INET)
        return socket.create_server(address, family=family)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise WorkbenchError("config_error", message, "Give another --host or --port.") from error


async def serve_to_browsers(workspace: str, host: str, port: int) -> None:
    stop = asyncio.Event()
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, stop.set)
    listener = _listen(host, port)
    bound, port = listener.getsockname()[:2]
    address, machine = ipaddress.ip_address(bound), socket.gethostname()
    names = ["localhost", host]
    if not address.is_loopback:
        names += [machine, f"{machine}.local", socket.getfqdn()]
    site = _Site(workspace, {name.lower() for name in names if name})
    runner = web.AppRunner(site.app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    assert runner.server
    name = machine if address.is_unspecified else f"[{bound}]" if address.version == 6 else bound
    try:
        async with accepting(listener, runner.server, site.idle):
            echo(f"Watch at http://{name}:{port}/{site.token}/")
            echo("Anybody with that address sees the session. Ctrl+C ends it.")
            if not address.is_loopback:
                echo("This is plain HTTP. On a network that you do not trust, use `ssh -L` instead.")
            await stop.wait()
    finally:
        await runner.cleanup()
