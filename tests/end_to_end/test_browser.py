"""`watch --web`, in Chromium."""

import asyncio
import itertools
import os
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import aiohttp
import httpx2
import pytest
from playwright.async_api import async_playwright

from qnx_workbench.session.clients.remote import RemoteClient
from tests.support.idle_connections import FEW_DESCRIPTORS, idle_connections
from tests.support.mcp_clients import COMMAND, bridged, tool
from tests.support.needs import need
from tests.support.sshd import descendants, free_port
from tests.support.waiting import is_alive, until

QUIET = [
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture
async def web(serve, project):
    await serve()
    web = await asyncio.create_subprocess_exec(
        *FEW_DESCRIPTORS, COMMAND, "watch", "--web", cwd=project, stdout=asyncio.subprocess.PIPE
    )
    web.address = (await web.stdout.readline()).decode().split()[-1]
    yield web
    if web.returncode is None:
        web.terminate()
    await web.wait()


@pytest.fixture
def address(web):
    return web.address


@pytest.fixture
async def visitor():
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(20)) as session:
        yield session


async def drawn_until(link, text):
    drawn = b""
    while text not in drawn:
        drawn += await link.receive_bytes(timeout=60)
    return drawn


async def test_nothing_is_served_without_the_token_and_no_file_with_it(address):
    parts = urlsplit(address)
    assert parts.hostname == "127.0.0.1"
    async with httpx2.AsyncClient(base_url=f"http://{parts.netloc}", trust_env=False) as client:
        for path in ("/", "/ws", "/wrong/", "/wrong/ws", "/static/js/textual.js"):
            assert (await client.get(path)).status_code == 403
        assert (await client.get(parts.path)).status_code == 200
        for path in ("download/x", "static/", "static/..%2f..%2fserver.py", "static/%2fetc%2fpasswd"):
            assert (await client.get(parts.path + path)).status_code in (403, 404)


@pytest.mark.browser
async def test_a_colleague_sees_a_request_and_cannot_approve_it(address, project, ran):
    screen = RemoteClient(str(project), "screen")
    await screen.connect()
    async with async_playwright() as playwright, bridged(project) as client:
        browser = await playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)
        page = await browser.new_page(viewport={"width": 1600, "height": 950})
        requested, drawn = [], bytearray()
        page.on("request", lambda request: requested.append(request.url))
        page.on(
            "websocket",
            lambda link: link.on(
                "framereceived", lambda data: drawn.extend(data if isinstance(data, bytes) else b"")
            ),
        )
        await page.goto(address)
        await page.wait_for_selector("body.-first-byte", state="attached")
        await until(lambda: b"Targets" in drawn)
        before = await page.screenshot()

        call = asyncio.create_task(tool(client, "build", path="."))
        await until(lambda: b"WAITING" in drawn)
        await page.keyboard.type("ayyyy", delay=200)
        await until(lambda: b"watches." in drawn)
        assert await page.screenshot() != before
        assert not call.done()

        await screen.aclose()
        assert (await call)["error"]["code"] == "denied"
        await browser.close()
    assert not ran.exists()
    assert all(each.startswith((address, "data:", "blob:")) for each in requested)


@pytest.mark.browser
async def test_the_page_takes_keys_unclicked_and_follows_the_windows_size(address):
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)
        page = await browser.new_page(viewport={"width": 1600, "height": 950})
        frames = []
        page.on("websocket", lambda link: link.on("framereceived", lambda data: frames.append(data)))
        await page.goto(address)
        await until(lambda: "WATCHING" in str(frames))
        await page.keyboard.press("?")
        await until(lambda: "Everywhere" in str(frames))
        for width, height in ((1600, 500), (900, 500), (1200, 1100)):
            await page.set_viewport_size({"width": width, "height": height})

            async def fills_the_window(width=width, height=height):
                box = await page.locator(".xterm-screen").bounding_box()
                return 0 <= height - box["y"] - box["height"] < 30 and 0 <= width - box["width"] < 40

            await until(fills_the_window, timeout_s=20)
        await browser.close()


async def test_a_foreign_host_or_origin_is_refused_even_with_the_token(address, visitor):
    cases = [
        ({"Host": "localhost:9"}, 200),
        ({"Host": "[::1]:9", "Origin": "http://[::1]:9"}, 200),
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example:80"}, 421),
        ({"Origin": "http://page.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ]
    assert [(each, (await visitor.get(address, headers=each)).status) for each, _ in cases] == cases
    with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
        await visitor.ws_connect(f"{address}ws", origin="http://page.example")


@pytest.mark.browser
async def test_a_browser_behind_a_forwarded_port_sees_the_screen_and_resizes_it(address, sshd, tmp_path):
    parts, port = urlsplit(address), free_port()
    (tmp_path / "known").write_text(f"[{sshd.host}]:{sshd.port} {sshd.public_host_key}\n")
    login = ["-F", "none", "-o", f"UserKnownHostsFile={tmp_path}/known", "-i", sshd.key, "-p", str(sshd.port)]
    forward = [
        "-N",
        "-L",
        f"{port}:{parts.netloc}",
        "-o",
        "PermitLocalCommand=yes",
        "-o",
        "LocalCommand=echo",
    ]
    ssh = await asyncio.create_subprocess_exec(
        need("ssh"), *login, *forward, f"{sshd.user}@{sshd.host}", stdout=subprocess.PIPE
    )
    try:
        assert await ssh.stdout.readline()
        async with async_playwright() as playwright:
            browser = await playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)
            page = await browser.new_page(viewport={"width": 1600, "height": 950})
            frames, statuses = [], set()
            page.on("response", lambda response: statuses.add(response.status))
            page.on("websocket", lambda link: link.on("framereceived", lambda data: frames.append(data)))
            await page.goto(f"http://localhost:{port}{parts.path}")
            await until(lambda: "Targets" in str(frames))
            await page.set_viewport_size({"width": 500, "height": 300})
            await until(lambda: "least" in str(frames))
            await browser.close()
        assert statuses == {200}
    finally:
        ssh.terminate()
        await ssh.wait()


async def test_a_resize_is_limited_and_a_malformed_message_is_ignored(address, visitor):
    async with visitor.ws_connect(f"{address}ws") as link:
        await drawn_until(link, b"Targets")
        for malformed in ("{", "7", "[]", '["stdin", 7]', '["resize", {"width": "wide", "height": null}]'):
            await link.send_str(malformed)
        await link.send_json(["resize", {"width": 6000, "height": 5}])
        assert b"1000x5." in await drawn_until(link, b"least")


async def test_a_browser_that_leaves_with_output_pending_leaves_no_process(web, visitor):
    link = await visitor.ws_connect(f"{web.address}ws?width=1000&height=1000")
    await drawn_until(link, b"Targets")
    (watcher,) = descendants(web.pid)
    widths, blocked = itertools.cycle(range(900, 1000)), []

    async def stays_blocked():
        """The visitor reads no more, so the frames back up into the watcher's pipe."""
        await link.send_json(["resize", {"width": next(widths), "height": 1000}])
        await asyncio.sleep(0.1)
        blocked.append("pipe_write" in Path(f"/proc/{watcher}/wchan").read_text())
        return blocked[-5:] == [True] * 5

    await until(stays_blocked)
    await visitor.close()
    try:
        await until(lambda: not is_alive(watcher), 20)
    finally:
        if is_alive(watcher):
            os.kill(watcher, signal.SIGKILL)


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=["quits", "is killed"])
async def test_no_process_outlives_the_server(web, visitor, how):
    async with visitor.ws_connect(f"{web.address}ws?width=40&height=5") as link:
        await drawn_until(link, b"least")
        (watcher,) = descendants(web.pid)
        web.send_signal(how)
        await until(lambda: web.returncode is not None and not is_alive(watcher), 20)


async def test_idle_connections_neither_keep_a_browser_out_nor_end_one(address, visitor):
    async with visitor.ws_connect(f"{address}ws") as earlier:
        await drawn_until(earlier, b"Targets")
        async with idle_connections(("127.0.0.1", urlsplit(address).port), [b"", b"GET / HT"]):
            async with visitor.ws_connect(f"{address}ws") as later:
                await drawn_until(later, b"Targets")
            await earlier.send_json(["resize", {"width": 40, "height": 5}])
            await drawn_until(earlier, b"least")
