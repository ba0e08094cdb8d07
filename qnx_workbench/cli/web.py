"""The watching screen in a browser. Each visitor gets a `watch` process of their own, and nothing else."""

import asyncio
import contextlib
import hmac
import ipaddress
import json
import os
import re
import secrets
import signal
import socket
import sys
from collections.abc import Collection
from pathlib import Path

import textual_serve
from aiohttp import WSMsgType, web
from aiohttp.typedefs import Handler

from qnx_workbench.cli.common import echo
from qnx_workbench.host.accepting import IdleConnections, accepting
from qnx_workbench.host.tasks import within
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
const takeKeys = () => document.querySelector(".xterm-helper-textarea")?.focus();
addEventListener("focus", takeKeys);
// Before its font has loaded, the terminal would measure too small a cell, and make too many rows.
const openTerminal = window.onload;
window.onload = event => document.fonts.load('15px "Roboto Mono"').finally(() => {
  openTerminal(event);
  takeKeys();
});
</script></body></html>"""
MAX_COLUMNS_OR_ROWS = 1000
MAX_MESSAGE_BYTES = 1024 * 1024
HEARTBEAT_S = 15
SEND_TIMEOUT_S = 30
CLOSING_S = 1
_TEXT, _CONTROL = b"D", b"M"
"""Packets of Textual's web driver. Each is this letter, a length in four bytes, and the data."""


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
        family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
        return socket.create_server(address, family=family)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise WorkbenchError("config_error", message, "Give another --host or --port.") from error


async def serve_to_browsers(workspace: str, host: str, port: int) -> None:
    stop = asyncio.Event()
    for ending in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(ending, stop.set)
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


async def show_in_browser(
    request: web.Request, workspace: str, columns: int, rows: int
) -> web.WebSocketResponse:
    """Joins a new `watch` process to a browser's WebSocket, for as long as both last."""
    browser = web.WebSocketResponse(heartbeat=HEARTBEAT_S, max_msg_size=MAX_MESSAGE_BYTES)
    await browser.prepare(request)
    process = await _start(workspace, columns, rows)
    assert process.stdin and process.stdout
    relays = [
        asyncio.create_task(_relay_output(process.stdout, browser)),
        asyncio.create_task(_relay_input(browser, process.stdin)),
    ]
    try:
        await asyncio.wait(relays, return_when=asyncio.FIRST_COMPLETED)
    finally:
        # It only watches, so it has nothing to tidy; and it may be blocked on its pipe.
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        for relay in relays:
            relay.cancel()
        await asyncio.gather(*relays, return_exceptions=True)
        # asyncio closes the pipes only once they have been read to their end.
        await process.communicate()
    with contextlib.suppress(TimeoutError):
        await within(browser.close(), CLOSING_S)
    return browser


async def _start(workspace: str, columns: int, rows: int) -> asyncio.subprocess.Process:
    # An exported LINES would win over the browser's own height.
    environment = {name: value for name, value in os.environ.items() if name != "LINES"} | {
        "TEXTUAL_DRIVER": "textual.drivers.web_driver:WebDriver",
        "TEXTUAL_COLOR_SYSTEM": "truecolor",
        "TERM_PROGRAM": "textual",
        "COLUMNS": str(columns),
        "ROWS": str(rows),
    }
    watch = ["-P", "-m", "qnx_workbench", "watch", "--for-browser", "--workspace", workspace]
    pipe = asyncio.subprocess.PIPE
    return await asyncio.create_subprocess_exec(
        sys.executable, *watch, stdin=pipe, stdout=pipe, env=environment
    )


async def _relay_output(screen: asyncio.StreamReader, browser: web.WebSocketResponse) -> None:
    await screen.readuntil(b"__GANGLION__\n")
    while True:
        head = await screen.readexactly(5)
        data = await screen.readexactly(int.from_bytes(head[1:]))
        if head[:1] == _TEXT:
            await within(browser.send_bytes(data), SEND_TIMEOUT_S)


async def _relay_input(browser: web.WebSocketResponse, screen: asyncio.StreamWriter) -> None:
    async for message in browser:
        said = None
        if message.type == WSMsgType.TEXT:
            with contextlib.suppress(ValueError):
                said = json.loads(message.data)
        match said:
            case ["stdin", str(keys)]:
                screen.write(_packet(_TEXT, keys))
            case ["resize", {"width": int(columns), "height": int(rows)}]:
                columns, rows = (max(1, min(size, MAX_COLUMNS_OR_ROWS)) for size in (columns, rows))
                resize = {"type": "resize", "width": columns, "height": rows}
                screen.write(_packet(_CONTROL, json.dumps(resize)))
            case [("focus" | "blur") as kind, *_]:
                screen.write(_packet(_CONTROL, json.dumps({"type": kind})))
            case ["ping", sent]:
                await within(browser.send_json(["pong", sent]), SEND_TIMEOUT_S)
        await within(screen.drain(), SEND_TIMEOUT_S)


def _packet(kind: bytes, text: str) -> bytes:
    data = text.encode(errors="replace")
    return kind + len(data).to_bytes(4) + data
