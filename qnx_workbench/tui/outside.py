"""What reaches outside the session: the clipboard, files, the editor and a shell."""

import asyncio
import os
import shlex
import time
from collections.abc import AsyncIterator
from pathlib import Path

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import ShellCommand
from qnx_workbench.model.text import counted, sanitise
from qnx_workbench.tui.dialogs.simple import Prompt
from qnx_workbench.tui.screen_state import ScreenState

_TAKES_PLACE_AFTER_PATH = ("hx", "subl", "zed")
_VS_CODE = ("code", "codium", "cursor")
_SSH_FAILED = 255


def copy(ui: ScreenState, text: str | None) -> None:
    if not text:
        ui.say("Nothing is selected.")
        return
    # The text may be pasted into a terminal.
    ui.app.copy_to_clipboard(sanitise(text, limit=None, multiline=True))
    hint = f"If your terminal has no clipboard, {ui.key('save')} saves a file."
    ui.say(f"Copied {counted(len(text.splitlines()), 'line')}.", hint=None if ui.why_not("host") else hint)


async def save(ui: ScreenState, name: str, contents: AsyncIterator[str]) -> None:
    folder = Path(ui.workspace)
    stem, _, suffix = name.partition(".")
    typed: str | None = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}.{suffix}"
    about, problem = f"A new file, relative to {folder}.", ""
    while typed := await ui.ask(Prompt("Save as", about, typed or "", problem=problem)):
        path = folder / os.path.expanduser(typed)
        try:
            file = await asyncio.to_thread(path.open, "x", encoding="utf-8", errors="replace")
        except (OSError, ValueError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            problem = f"Cannot create it: {reason}. Choose another name."
            continue
        try:
            with file:
                async for chunk in contents:
                    await asyncio.to_thread(file.write, chunk)
        except OSError as error:
            path.unlink(missing_ok=True)
            message = f"Cannot write {path}: {error}"
            raise WorkbenchError("copy_failed", message, "Free some space.") from error
        ui.say(f"Saved {path}")
        return


def editor_command(editor: str, path: Path, line: int | None) -> list[str]:
    argv = shlex.split(editor)
    name = Path(argv[0]).name
    if name in _VS_CODE:
        return [*argv, "--goto", f"{path}:{line or 1}"]
    if name in _TAKES_PLACE_AFTER_PATH:
        return [*argv, f"{path}:{line or 1}"]
    return [*argv, f"+{line or 1}", str(path)]


async def edit(ui: ScreenState, path: Path, line: int | None) -> None:
    editor = os.environ.get("VISUAL", "").strip() or os.environ.get("EDITOR", "").strip()
    hint = "Set EDITOR, as in `export EDITOR=vim`, and start the workbench again."
    if not editor:
        raise WorkbenchError("tool_missing", "No editor is set.", hint)
    if not path.is_file():
        message = f"{path} is not on this machine."
        raise WorkbenchError("file_not_found", message, "Open it where it was built.")
    try:
        # An absolute path cannot be taken for an option.
        await ui.terminal.lend_to(editor_command(editor, path.absolute(), line))
    except (OSError, ValueError) as error:
        raise WorkbenchError("tool_missing", f"Cannot start the editor {editor}: {error}", hint) from error


async def open_shell(ui: ScreenState, target: str) -> None:
    """Gives the terminal to a shell on the target until it ends. Agents go on meanwhile."""
    command = await ui.client.call_for(ShellCommand, "target_shell", {"name": target})
    try:
        await ui.terminal.lend_to(list(command.argv), command.cwd, wait_after=_SSH_FAILED)
    except OSError as error:
        message = f"Cannot start {command.argv[0]}: {error.strerror}."
        raise WorkbenchError("tool_missing", message, "Check SHELL and PATH, and start again.") from error
