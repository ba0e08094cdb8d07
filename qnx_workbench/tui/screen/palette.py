"""Textual's command palette, over every action that applies and every tool."""

import contextlib
from collections.abc import Callable, Sequence

from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content
from textual.worker import WorkerError

from qnx_workbench.tui.dialogs.picker import Option, matching
from qnx_workbench.tui.text.content import joined, spread, styled

Command = tuple[str, Callable[[], object]]
"""What to show at the right of an entry, such as its key, and what choosing it does."""
_WIDTH = 92
_FRAME = 6


class _Commands(Provider):
    def _hits(self, query: str) -> list[tuple[Content, Callable[[], object], str]]:
        palette = next(screen for screen in self.app.screen_stack if isinstance(screen, Palette))
        width = min(_WIDTH, self.app.size.width) - _FRAME
        return [
            (
                spread(
                    joined([styled(option.label), styled(option.detail, "$muted")]),
                    styled(f" {option.value[0]}", "$accent"),
                    width,
                ),
                option.value[1],
                styled(option.label).plain,
            )
            for option in matching(palette.options, query)
        ]

    async def discover(self) -> Hits:
        for shown, command, text in self._hits(""):
            yield DiscoveryHit(shown, command, text)

    async def search(self, query: str) -> Hits:
        for place, (shown, command, text) in enumerate(self._hits(query)):
            yield Hit(1 / (1 + place), shown, command, text)


class Palette(CommandPalette):
    def __init__(self, options: Sequence[Option[Command]]) -> None:
        super().__init__([_Commands], placeholder="Search every action and tool")
        self.options = options

    async def searched(self) -> None:
        """Waits until the list fits what has been typed, so that Enter cannot choose from an older one."""
        for worker in [worker for worker in self.workers if worker.node is self]:
            with contextlib.suppress(WorkerError):
                await worker.wait()
