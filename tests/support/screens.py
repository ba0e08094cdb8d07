"""The real application without a terminal, driven by keys and read as text."""

import asyncio
import contextlib

from textual import events
from textual._context import visible_screen_stack
from textual.keys import _character_to_key
from textual.widgets import OptionList, Tree
from textual.widgets._toast import Toast

from qnx_workbench.host.configuration import Configuration
from qnx_workbench.tui.app import WorkbenchApp
from tests.support.waiting import until

WIDE, NARROW = (160, 48), (80, 24)


class Screen:
    def __init__(self, app, pilot):
        self.app = app
        self.pilot = pilot
        self.ui = app.ui

    @property
    def strips(self):
        with self.app._context():
            visible_screen_stack.set(self.app._background_screens)
            return self.app.screen._compositor.render_strips()

    @property
    def lines(self):
        """What Textual would send to the terminal."""
        return [strip.text.rstrip() for strip in self.strips]

    @property
    def text(self):
        return "\n".join(self.lines)

    def widget(self, name):
        """A panel by its name, or the card, header, toast or dialog."""
        main, top = self.app.main, self.app.screen
        if name == "dialog":
            return None if top is main else next(iter(top.query(".frame, CommandList")), None)
        if name == "toast":
            return next(reversed(list(top.query(Toast))), None)
        return main.query_one(".header") if name == "header" else main.query_one(f"#{name}")

    def view(self, panel):
        return self.app.main.panels[panel].view

    def area(self, name):
        if (widget := self.widget(name)) is None:
            return ""
        strips = self.strips[widget.region.y : widget.region.bottom]
        return "\n".join(strip.crop(widget.region.x, widget.region.right).text for strip in strips)

    def colour_of(self, text):
        (strip,) = [each for each in self.strips if text in each.text]
        (cell,) = strip.crop(column := strip.text.index(text), column + 1)
        return cell.style.color

    def cursor_row(self, name):
        lines, target = self.area(name).splitlines(), self.view(name).focus_target
        if isinstance(target, Tree | OptionList):
            at = target.cursor_line if isinstance(target, Tree) else target.highlighted or 0
            y = target.content_region.y - self.widget(name).region.y + at - target.scroll_offset.y
            return lines[y] if 0 <= y < len(lines) else ""
        return next((line for line in lines if line[2:4] == "> "), "")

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
        await self.send(
            *(
                events.Key(_character_to_key(key), key) if len(key) == 1 else events.Key(key, None)
                for key in keys
            )
        )

    async def paste(self, text):
        await self.send(events.Paste(text))

    async def send(self, *typed):
        taken = asyncio.Event()
        for event in typed:
            self.app.post_message(event)
        self.app.call_later(taken.set)
        await taken.wait()
        await self.app.key_order.waiting.join()

    async def type(self, text):
        await self.press(*text, "enter")

    async def place_of(self, text):
        await self.shows(text)
        y = next(y for y, line in enumerate(self.lines) if text in line)
        return self.lines[y].index(text), y

    async def mouse(self, kind, x, y):
        await self.send(kind(None, x, y, 0, 0, 1, False, False, False, screen_x=x, screen_y=y))

    async def click(self, text, times=1):
        place = await self.place_of(text)
        for kind in (events.MouseDown, events.MouseUp) * times:
            await self.mouse(kind, *place)
        await self.pause()

    async def pause(self, seconds=None):
        with self.app._context():
            await self.pilot.pause(seconds)

    async def review(self):
        await self.shows("to review", area="card")
        await self.press("a")
        await self.shows("╔", area="card")
        await self.card_settles()

    async def card_settles(self):
        await self.until(lambda: self.app.main.card.is_settled, "a card that takes an approval")


@contextlib.asynccontextmanager
async def running_screen(client, themes, size=WIDE, banner=None, **settings):
    app = WorkbenchApp(client, Configuration(**settings), themes, banner)
    started, finished = asyncio.get_running_loop().create_future(), asyncio.Event()

    # Textual sets context variables, which must be reset in the task that set them.
    async def run():
        async with app.run_test(size=size, notifications=True) as pilot:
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
