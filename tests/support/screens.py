"""The real application without a terminal, driven by keys and read as text."""

import asyncio
import contextlib

from textual import events

from qnx_workbench.host.configuration import Configuration
from qnx_workbench.tui.app import WorkbenchApp
from qnx_workbench.tui.card import SETTLE_S
from tests.support.waiting import until

WIDE, NARROW = (160, 48), (80, 24)


class Screen:
    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot
        self.ui = app.ui

    @property
    def lines(self):
        """What Textual would send to the terminal."""
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def area(self, name):
        place = self.app.canvases[name].place
        if place is None:
            return ""
        strips = self.app.screen._compositor.render_strips()[place.y : place.bottom]
        return "\n".join(strip.crop(place.x, place.right).text for strip in strips)

    def colour_of(self, text):
        (strip,) = [each for each in self.app.screen._compositor.render_strips() if text in each.text]
        (cell,) = strip.crop(column := strip.text.index(text), column + 1)
        return cell.style.color

    def cursor_row(self, name):
        return next((line for line in self.area(name).splitlines() if line[2:4] == "> "), "")

    async def shows(self, *texts, area=None):
        def seen():
            shown = self.area(area) if area else self.text
            return all(each in shown for each in texts)

        await self.until(seen, texts)

    async def hides(self, text, area=None):
        await self.until(lambda: text not in (self.area(area) if area else self.text), f"no {text}")

    async def points_at(self, text, area):
        await self.until(lambda: text in self.cursor_row(area), f"the cursor on {text}")

    async def until(self, condition, wanted=""):
        return await until(condition, describe=lambda: f"{wanted}\n{self.text}")

    async def press(self, *keys):
        """All at once, as from a fast typist."""
        handled = asyncio.Event()
        for key in keys:
            self.app.post_message(events.Key("space" if key == " " else key, key if len(key) == 1 else None))
        self.app.call_later(handled.set)
        await handled.wait()

    async def type(self, text):
        await self.press(*text, "enter")

    async def click(self, text, times=1):
        await self.shows(text)
        y = next(y for y, line in enumerate(self.lines) if text in line)
        await self.pilot.click(offset=(self.lines[y].index(text), y), times=times)

    async def review(self):
        await self.shows("to review", area="card")
        await self.press("a")
        await self.shows("╔", area="card")
        # The card's own rule is about time: it takes no approval sooner.
        await asyncio.sleep(SETTLE_S)


@contextlib.asynccontextmanager
async def running_screen(client, themes, size=WIDE, banner=None, **settings):
    app = WorkbenchApp(client, Configuration(**settings), themes, banner)
    started, finished = asyncio.get_running_loop().create_future(), asyncio.Event()

    # Textual sets context variables, which must be reset in the task that set them.
    async def run():
        async with app.run_test(size=size) as pilot:
            started.set_result(Screen(app, pilot))
            await finished.wait()

    task = asyncio.create_task(run())
    try:
        await asyncio.wait([task, started], return_when=asyncio.FIRST_COMPLETED)
        screen = started.result() if started.done() else task.result()
        await screen.until(lambda: screen.ui.revision)
        yield screen
    finally:
        finished.set()
        await task
        await client.aclose()
