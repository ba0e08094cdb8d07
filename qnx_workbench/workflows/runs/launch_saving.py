"""Writes a launch into the workspace's qnx-workbench.toml. This blocks."""

import codecs
import os
import stat
from pathlib import Path

from qnx_workbench.host.files import replacing
from qnx_workbench.host.toml_editing import holds_same, with_table
from qnx_workbench.host.toml_files import read_toml
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.wire import Json
from qnx_workbench.workflows.runs.launches import (
    LAUNCH_FILE,
    LAUNCHES_VERSION,
    MAX_FILE_BYTES,
    load_launches,
)


def save_launch(workspace: Workspace, name: str, launch: Json, *, overwrite: bool) -> Path:
    """Sets `[launch.NAME]`, and returns the file's path. After an error the file is as it was."""
    launches, path = load_launches(workspace), workspace.resolve(LAUNCH_FILE, "launch")
    if name in launches and not overwrite:
        hint = "Choose another name, or pass overwrite=true to replace it."
        raise WorkbenchError("file_exists", f"{LAUNCH_FILE} already has a launch {name}.", hint)
    try:
        stored = path.read_bytes() if path.exists() else b""
        text = stored.decode("utf-8-sig") or f"version = {LAUNCHES_VERSION}\n"
        edited = with_table(text, ("launch", name), launch)
        others = read_toml(path)[0] if stored.removeprefix(codecs.BOM_UTF8) else {"version": LAUNCHES_VERSION}
        if not holds_same(edited, others | {"launch": launches | {name: launch}}):
            message = f"{path} has its launches in one inline table, so {name} cannot be added to it."
            raise WorkbenchError("config_error", message, "Give each launch a [launch.NAME] table.")
        data = edited.encode("utf-8-sig" if stored.startswith(codecs.BOM_UTF8) else "utf-8")
        if len(data) > MAX_FILE_BYTES:
            hint = "Pass large input with `files`, or remove a launch."
            raise invalid_argument("arguments", f"would take {LAUNCH_FILE} over 1 MiB", hint)
        _replace(path, data)
    except OSError as error:
        hint = "Check its permissions and the free space, then save again."
        raise WorkbenchError("config_error", f"Cannot write {path}: {error.strerror}.", hint) from error
    return path


def _replace(path: Path, data: bytes) -> None:
    # Opening it refuses a read-only file, and gives a new one the mode that the umask allows.
    with path.open("ab") as old, replacing(path) as new:
        os.fchmod(new.fileno(), stat.S_IMODE(os.fstat(old.fileno()).st_mode))
        new.write(data)
        new.flush()
        os.fsync(new.fileno())
