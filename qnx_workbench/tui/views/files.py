"""The file browser, which opens in the Output panel."""

import posixpath
from collections.abc import Hashable, Mapping
from typing import ClassVar

from textual.content import Content

from qnx_workbench.model.errors import Problem, WorkbenchError
from qnx_workbench.model.results.files import FileEntry, FileFetched, FileListing, FileSent
from qnx_workbench.model.targets import TargetInfo
from qnx_workbench.model.text import counted
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.keys import Section
from qnx_workbench.tui.screen_state import ScreenState
from qnx_workbench.tui.text.content import BLANK, Lines, cell, spread, styled
from qnx_workbench.tui.text.words import explained, size
from qnx_workbench.tui.views.results import result_view
from qnx_workbench.tui.views.rows import KeyedView, empty_state

FILES = Section("Files")
_MOST_ENTRIES = 1000


class FileBrowser(KeyedView[FileEntry]):
    """Browses a target's folders, and copies files."""

    BINDINGS: ClassVar = [
        FILES.key("open_file", "enter", "Open", "Enter the folder, or view the file", "control"),
        FILES.key("parent", "backspace -", "Up", "Go to the folder above", "control"),
        FILES.key("go_to", "l", "Path", "Type a path", "control"),
        FILES.key("download", "s", "Download", "Copy the file to the workspace", "control"),
        FILES.key("upload", "u", "Upload", "Copy a file into this folder", "control"),
    ]
    can_filter = True
    title = "Files"

    def __init__(self, ui: ScreenState, target: TargetInfo) -> None:
        super().__init__(ui)
        self._target = target.name
        self._path = ui.workspace if target.kind == "local" else "/"
        self._listing: FileListing | None = None
        self._problem: Problem | None = None
        ui.start(self._list(self._path))

    def identity(self, row: FileEntry) -> Hashable:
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
        self.changed()

    def filter_by(self, text: str) -> None:
        super().filter_by(text)
        entries = self._listing.entries if self._listing else ()
        kept = (entry for entry in entries if not self.filter or self.filter.matches(entry.name))
        self.set_rows(sorted(kept, key=lambda entry: entry.type != "dir"))

    def above(self, width: int, height: int) -> Lines:
        return [styled(f"{self._target}:", "$muted") + styled(self._path, "bold")]

    def row(self, index: int, width: int) -> Lines:
        entry = self.rows[index]
        folder = entry.type == "dir"
        name = styled(entry.name + "/" * folder, "$accent bold" if folder else "")
        name += styled(f" → {entry.link_target}" if entry.link_target else "", "$info")
        amount = size(entry.size) if entry.type == "file" else "" if folder else entry.type
        facts = cell(amount, 11, "$muted", right=True) + cell(entry.mode, 4, "$muted")
        when = entry.mtime_iso
        changed = styled((f"{when[:10]} {when[11:16]} UTC" if when else "").ljust(20), "$muted")
        return [spread(name, facts + changed if width > 56 else facts, width)]

    def note(self) -> Content:
        if not (listing := self._listing):
            return BLANK
        if listing.truncated:
            return styled(f"the first {listing.returned:,} of {listing.total_entries:,}", "$warning")
        query = f"/{self.filter.text}  " if self.filter else ""
        return styled(query, "$accent") + styled(counted(len(self.rows), "entry", "entries"), "$muted")

    def empty(self, width: int) -> Lines:
        if self._problem:
            return explained(self._problem, width)
        state = "Nothing matches." if self.filter else "Empty." if self._listing else "Loading…"
        return empty_state(width, state)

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
        view = await result_view(self.ui, entry.name, "file_get", await self.ui.call("file_get", arguments))
        if (pages := self.ui.opened.get("output")) and pages[-1] is self:
            pages.append(view)
            self.changed()

    async def _go_to_path(self) -> None:
        if path := await self.ui.ask(Prompt("Go to", f"A folder on {self._target}.", self._path)):
            await self._list(posixpath.normpath(posixpath.join(self._path, path)))

    async def _transfer(self, tool: str, local: str, remote: str, destination: str) -> None:
        arguments = {"target": self._target, "local_path": local, "remote_path": remote, "max_mb": 1024}
        kind: type[FileSent | FileFetched] = FileSent if tool == "file_put" else FileFetched
        if copied := await self.ui.call_asking_to_replace(kind, tool, arguments, f"{destination} exists."):
            self.ui.say(f"Copied {size(copied.size)} to {destination}")

    async def _download(self, name: str) -> None:
        if local := await self.ui.ask(Prompt("Download to", "A path in the workspace.", name)):
            await self._transfer("file_get", local, posixpath.join(self._path, name), local)

    async def _upload(self) -> None:
        if local := await self.ui.ask(Prompt(f"Upload to {self._path}", "A file in the workspace.")):
            remote = posixpath.join(self._path, posixpath.basename(local))
            await self._transfer("file_put", local, remote, remote)
            await self._list(self._path, posixpath.basename(local))

    def conditions(self) -> Mapping[str, object]:
        entry = self.current
        return {"open_file": entry is not None, "download": entry is not None and entry.type != "dir"}

    def action_open_file(self) -> None:
        if self.current:
            self.ui.start(self._open(self.current))

    def action_download(self) -> None:
        if self.current:
            self.ui.start(self._download(self.current.name))

    def action_parent(self) -> None:
        self.ui.start(self._list(*posixpath.split(self._path)))

    def action_go_to(self) -> None:
        self.ui.start(self._go_to_path())

    def action_upload(self) -> None:
        self.ui.start(self._upload())
