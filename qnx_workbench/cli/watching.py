"""`--watch`: does a command's work again on each save."""

import asyncio
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path

from qnx_workbench.cli.common import echo
from qnx_workbench.host.context import Host
from qnx_workbench.model.wire import Json
from qnx_workbench.session.clients.remote import RemoteClient
from qnx_workbench.workflows.runs.launches import find_launch


async def watch_saves(
    client: RemoteClient,
    root: Path,
    arguments: Json,
    once: Callable[[], Awaitable[object]],
    *,
    data_except: Collection[Path] | None = None,
) -> None:
    """Calls `once` now and after each save, until cancelled. `data_except` is as for `rerun_on_save`."""
    # This loads every build system, which would cost each plain command a tenth of a second.
    from qnx_workbench.workflows.rerun.on_save import rerun_on_save

    host = Host.load(root)

    def expanded() -> Json:
        return (find_launch(host.workspace, arguments["launch"]) if "launch" in arguments else {}) | arguments

    async def relay_events() -> None:
        async for update in client.updates():
            for event in () if update.snapshot else update.events:
                host.publish(event)

    say = partial(echo, err=True)
    say("Watching for changes. Ctrl-C ends.")
    # The watcher tells a build's writes from the person's by the workbench's events.
    watching = asyncio.ensure_future(rerun_on_save(host, expanded, once, say, data_except=data_except))
    relaying = asyncio.ensure_future(relay_events())
    try:
        for ended in (await asyncio.wait([watching, relaying], return_when=asyncio.FIRST_COMPLETED))[0]:
            ended.result()
    finally:
        watching.cancel()
        relaying.cancel()
        await asyncio.wait([watching, relaying])
