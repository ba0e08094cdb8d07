"""`watch`: a read-only screen, in this terminal or in a colleague's browser."""

import asyncio
import os
import select
import threading

import click

from qnx_workbench.cli.common import workspace_option
from qnx_workbench.host.sockets import choose_workspace
from qnx_workbench.session.clients.remote import NotRunning, is_running


@click.command()
@workspace_option
@click.option("--web", is_flag=True, help="Serve the screen to browsers, behind a token.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="With --web. Default: any free one.")
@click.option("--host", default="127.0.0.1", show_default=True, help="With --web: the address to listen on.")
@click.option("--no-mouse", is_flag=True, help="Leave the mouse to the terminal.")
@click.option("--for-browser", is_flag=True, hidden=True)
def command(
    workspace: str | None, web: bool, port: int, host: str, no_mouse: bool, for_browser: bool
) -> None:
    """Watch the running workbench, with no way to change anything."""
    root = choose_workspace(workspace)
    if not is_running(root):
        raise NotRunning(root)
    if web:
        from qnx_workbench.cli.web import serve_to_browsers

        asyncio.run(serve_to_browsers(root, host, port))
        return
    from qnx_workbench.cli.screen import open_watching_screen, require_terminal

    if for_browser:
        threading.Thread(target=_end_with_the_server, daemon=True).start()
    else:
        require_terminal()
    open_watching_screen(root, mouse=not no_mouse, name="browser" if for_browser else None)


def _end_with_the_server() -> None:
    """Textual's web driver would run on after `watch --web` was killed. Its pipe then hangs up."""
    hang_up = select.poll()
    hang_up.register(0, select.POLLHUP)
    hang_up.poll()
    os._exit(0)
