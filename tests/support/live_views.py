"""Following a target's live view."""

import asyncio

from qnx_workbench.model.streams import THREADS


async def views(workbench, target):
    """Each new view, as a screen reads them."""
    cursor = 0
    while True:
        # Briefly: a read starts the polling only once the workbench has noticed a newly saved target.
        batch = await workbench.read(THREADS, target, cursor, 0.2, 1)
        cursor = batch.cursor
        for view in batch.items:
            yield view


async def first(items, wanted):
    async with asyncio.timeout(90):
        async for item in items:
            if wanted(item):
                return item
    raise AssertionError("the stream ended")
