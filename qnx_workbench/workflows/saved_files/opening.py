"""Opens a saved file by its content: output from a target, a core, or a fault trace."""

import asyncio
import contextlib
import os
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from qnx_workbench.crashes.query import CrashQuery
from qnx_workbench.faults.traces import is_trace, read_records
from qnx_workbench.host.context import Host
from qnx_workbench.host.text_files import open_unpacked
from qnx_workbench.logs.saved_log import Dialect, SavedLog, find_dialect
from qnx_workbench.logs.saved_text import SavedText
from qnx_workbench.model.crashes import CrashReport
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Os
from qnx_workbench.workflows.saved_files.contents import HEAD_BYTES, SMALL_BYTES, SavedFile
from qnx_workbench.workflows.saved_files.foreign import refuse_binary, unrecognised

_MAX_TRIED_BLOCKS = 128
_LOG_ENTRY = re.compile(rb"\.\d{3,9}[ \t]+\S{1,200}\.\d+[ \t]")
_NO_YEAR = "The times have no year and no zone, so `time` counts from 1 January; slog2info -f gives both."

OpenCore = Callable[[Path, Path | None], Awaitable[CrashReport]]
"""Reports on a core, given its path and its binary's. Only a core pays for loading the crash analyser."""
ReopenCore = Callable[[str, CrashQuery], Awaitable[CrashReport]]


async def open_capture(
    host: Host, open_core: OpenCore, path: Path, binary: Path | None, *, at_once: bool = False
) -> SavedFile:
    """Opens `path` and returns what it holds, which the caller closes.

    With `at_once`, a long log is left for `complete_capture` to search.
    """
    if await asyncio.to_thread(is_core, path):
        from qnx_workbench.crashes import cores  # A log's first screen does not wait for it.

        crash = await open_core(path, binary)
        core = await asyncio.to_thread(cores.read_core, Path(crash.core_path_local))
        return SavedFile(path=path, kind="core", os=core.os, crash=crash)
    saved = replace(await asyncio.to_thread(read_capture, path, at_once=at_once), binary=binary)
    try:
        return await complete_capture(host, saved) if saved.is_searched else saved
    except BaseException:
        saved.close()
        raise


async def complete_capture(host: Host, saved: SavedFile) -> SavedFile:
    """Searches the text if that was put off, and explains its crash lines and sanitizer reports."""
    saved = await asyncio.to_thread(_search, saved)
    return await saved.explain_crashes(host, saved) if saved.explain_crashes else saved


def read_capture(path: Path, *, at_once: bool = False) -> SavedFile:
    """Reads any saved file but a core, and leaves its crashes unexplained. It blocks."""
    text = SavedText(path)
    try:
        saved = _recognise(path, text)
        return saved if at_once and saved.log and text.size > SMALL_BYTES else _search(saved)
    except BaseException:
        text.close()
        raise


def is_core(path: Path) -> bool:
    """Returns whether a file begins like a core, once unpacked. A pipe is left, as it can be read once."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError, WorkbenchError), open_unpacked(path) as (file, _):
            head = file.read(18)
            return head.startswith(b"\x7fELF") and head[16:] in (b"\x04\x00", b"\x00\x04")  # ET_CORE
    return False


def _recognise(path: Path, text: SavedText) -> SavedFile:
    refuse_binary(path, text.read_bytes(0, 4096))
    if is_trace(text.read_block(0)[0]):
        if not path.is_file():
            raise unrecognised(path, "it is a fault trace in a pipe.", "Save it to a file, and open that.")
        system: Os = "linux" if next(read_records(path)).get("os") == "linux" else "qnx"
        return SavedFile(path=path, kind="trace", os=system, text=text)
    dialect = _find_dialect(path, text)
    log = SavedLog(text, dialect) if dialect else None
    note = _NO_YEAR if dialect and not dialect.has_years else None
    return SavedFile(path=path, kind="slog2", text=text, log=log, note=note, is_searched=False)


def _find_dialect(path: Path, text: SavedText) -> Dialect | None:
    try:
        if text.size <= SMALL_BYTES:
            return find_dialect("\n".join(text.blocks(text.size)))
        likely = (block for _, _, block in islice(text.blocks_near([_LOG_ENTRY]), _MAX_TRIED_BLOCKS))
        tried = chain(["\n".join(text.blocks(HEAD_BYTES))], likely)
        return next(filter(None, map(find_dialect, tried)), None)
    except WorkbenchError as error:
        raise unrecognised(path, error.message, error.hint) from error


def _search(saved: SavedFile) -> SavedFile:
    # Imported here, since a long log's first screen does not need it.
    from qnx_workbench.workflows.saved_files.search import search

    return saved if saved.is_searched else search(saved)
