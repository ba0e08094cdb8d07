"""The file browser, which opens in the Output panel."""

import posixpath
from collections.abc import Hashable

from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.files import FileEntry, FileFetched, FileListing, FileSent
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.simple import Confirmation, Prompt, TextDialog
from qnx_workbench.tui.kit.lines import Line, Span, cell, paragraph, spread
from qnx_workbench.tui.kit.view import Handler
from qnx_workbench.tui.kit.words import explained, size
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.views.view import KeyedView

_MOST_ENTRIES = 1000


class FileBrowser(KeyedView[FileEntry]):
    """Browses a target's folders, and copies files."""

    title = "Files"

    def __init__(self, ui: ScreenState, target: TargetInfo) -> None:
        super().__init__(ui)
        self._target = target.name
        self._path = ui.welcome.workspace if ui.welcome and target.kind == "local" else "/"
        self._listing: FileListing | None = None
        self._problem: Problem | None = None
        ui.start(self._list(self._path))

    def key_of(self, row: FileEntry) -> Hashable:
        return row.name

    async def _list(self, path: str, select: str | None = None) -> None:
        try:
            arguments = {"target": self._target, "path": path, "max_entries": _MOST_ENTRIES}
            self._listing = await self.ui.client.call_for(FileListing, "file_list", arguments)
        except WorkbenchError as error:
            if self._listing:
                raise
            self._problem = error.problem
        else:
            self._path, self._problem = path, None
            self.filter_by("")
            self.go_to(0)
            self.select(select)
        self.ui.changed("output")

    def filter_by(self, text: str) -> None:
        super().filter_by(text)
        entries = self._listing.entries if self._listing else ()
        kept = (entry for entry in entries if not self.query or self.query.matches(entry.name))
        self.set_rows(sorted(kept, key=lambda entry: entry.type != "dir"))

    def above(self, width: int, height: int) -> list[Line]:
        return [[Span(f"{self._target}:", "muted"), Span(self._path, "bold")]]

    def row(self, index: int, width: int) -> list[Line]:
        entry = self.rows[index]
        folder = entry.type == "dir"
        name = [Span(entry.name + "/" * folder, "accent bold" if folder else "")]
        name += [Span(f" → {entry.link_target}", "info")] if entry.link_target else []
        amount = size(entry.size) if entry.type == "file" else "" if folder else entry.type
        facts = [cell(amount, 11, "muted", right=True), cell(entry.mode, 4, "muted")]
        when = entry.mtime_iso
        changed = Span((f"{when[:10]} {when[11:16]} UTC" if when else "").ljust(20), "muted")
        return [spread(name, [*facts, changed] if width > 56 else facts, width)]

    def note(self) -> Line:
        if not (listing := self._listing):
            return []
        if listing.truncated:
            return [Span(f"the first {listing.returned:,} of {listing.total_entries:,}", "warning")]
        query = f"/{self.query.text}  " if self.query else ""
        return [Span(query, "accent"), Span(counted(len(self.rows), "entry", "entries"), "muted")]

    def empty(self, width: int) -> list[Line]:
        if self._problem:
            return explained(self._problem, width)
        state = "Nothing matches." if self.query else "Empty." if self._listing else "Loading…"
        return self.say_empty(width, state)

    def selection(self) -> str | None:
        return posixpath.join(self._path, self.current.name) if self.current else None

    def selection_target(self) -> str | None:
        return self._target

    async def _open(self, entry: FileEntry) -> None:
        path = posixpath.join(self._path, entry.name)
        if entry.type != "file":
            await self._list(path)
            return
        arguments = {"target": self._target, "remote_path": path}
        fetched = await self.ui.client.call_for(FileFetched, "file_get", arguments)
        binary = f"It is binary, or over 64 KiB. A copy is at {fetched.local_path}"
        text = binary if fetched.text is None else fetched.text
        await self.ui.ask_when_free(TextDialog(path, lambda width: paragraph(text, width)))

    async def _go_to_path(self) -> None:
        if path := await self.ui.ask(Prompt("Go to", f"A folder on {self._target}.", self._path)):
            await self._list(posixpath.normpath(posixpath.join(self._path, path)))

    async def _transfer(self, tool: str, local: str, remote: str, destination: str) -> None:
        arguments = {"target": self._target, "local_path": local, "remote_path": remote, "max_mb": 1024}
        kind: type[FileSent | FileFetched] = FileSent if tool == "file_put" else FileFetched
        try:
            copied = await self.ui.client.call_for(kind, tool, arguments)
        except WorkbenchError as error:
            if error.code != "file_exists":
                raise
            question = Confirmation("Replace it?", f"{destination} exists.", yes="Replace")
            if not await self.ui.ask_when_free(question):
                return
            copied = await self.ui.client.call_for(kind, tool, arguments | {"overwrite": True})
        self.ui.say(f"Copied {size(copied.size)} to {destination}", "ok")

    async def _download(self, name: str) -> None:
        if local := await self.ui.ask(Prompt("Download to", "A path in the workspace.", name)):
            await self._transfer("file_get", local, posixpath.join(self._path, name), local)

    async def _upload(self) -> None:
        if local := await self.ui.ask(Prompt(f"Upload to {self._path}", "A file in the workspace.")):
            remote = posixpath.join(self._path, posixpath.basename(local))
            await self._transfer("file_put", local, remote, remote)
            await self._list(self._path, posixpath.basename(local))

    def actions(self) -> dict[str, Handler]:
        actions: dict[str, Handler] = {}
        if entry := self.current:
            actions["open_file"] = lambda: self._open(entry)
            if entry.type != "dir":
                actions["download"] = lambda: self._download(entry.name)
        actions |= {"parent": lambda: self._list(*posixpath.split(self._path)), "go_to": self._go_to_path}
        return actions | {"upload": self._upload} | self.filter_actions() | super().actions()
