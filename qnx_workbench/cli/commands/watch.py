"""`watch`: a read-only screen, in this terminal or in a colleague's browser."""

import asyncio
import os
import select
import threading

import click

from qnx_workbench.cli.common import mouse_option, workspace_option, workspace_root
from qnx_workbench.cli.screen import require_terminal, show_watching
from qnx_workbench.session.clients.remote import NotRunning, is_running


@click.command()
@workspace_option
@click.option("--web", is_flag=True, help="Serve the screen to browsers, behind a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="With --web. Default: any free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="With --web: the address to listen on.")
@mouse_option
@click.option("--for-browser", is_flag=True, hidden=True)
def command(web: bool, port: int, host: str, no_mouse: bool, for_browser: bool) -> None:
    """Watch the running workbench, with no way to change anything."""
    root = workspace_root()
    if not is_running(root):
        raise NotRunning(root)
    if web:
        from qnx_workbench.cli.web import serve_to_browsers  # The screen must not wait for aiohttp.

        asyncio.run(serve_to_browsers(root, host, port))
        return
    if for_browser:
        threading.Thread(target=_end_with_the_server, daemon=True).start()
    else:
        require_terminal()
    asyncio.run(show_watching(root, mouse=not no_mouse, name="browser" if for_browser else None))


def _end_with_the_server() -> None:
    """Exits when our input hangs up, since Textual's web driver would outlive a killed `watch --web`."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    os._exit(0)
