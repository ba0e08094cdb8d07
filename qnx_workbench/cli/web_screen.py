"""One browser's `watch` process, joined to its WebSocket for as long as both last.

The process speaks the packets of Textual's web driver: a letter, a length in four bytes, and the data.
"""

import asyncio
import contextlib
import json
import os
import sys

from aiohttp import WSMsgType, web

from qnx_workbench.host.tasks import within

MAX_COLUMNS_OR_ROWS = 1000
MAX_MESSAGE_BYTES = 1024 * 1024
HEARTBEAT_S = 15
SEND_TIMEOUT_S = 30
CLOSING_S = 1
_TEXT, _CONTROL = b"D", b"M"


async def show_in_browser(
    request: web.Request, workspace: str, columns: int, rows: int
) -> web.WebSocketResponse:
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
        for each in relays:
            each.cancel()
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
                columns, rows = (max(1, min(each, MAX_COLUMNS_OR_ROWS)) for each in (columns, rows))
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
