"""Named launches: the arguments of deploy_and_run, kept in the workspace's qnx-workbench.toml."""

import difflib
import re
from typing import Any

from qnx_workbench.host.toml_files import line_of, name_odd_character, read_toml
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.errors import WorkbenchError, invalid_argument

LAUNCH_FILE = "qnx-workbench.toml"
LAUNCHES_VERSION = 1
MAX_FILE_BYTES = 1024 * 1024
_EXAMPLE = 'Write version = 1, then a [launch.NAME] table with lines such as source = "main.c".'
# Agents can write this file, so it must not steer a call to a machine.
_NOT_IN_A_LAUNCH = ("target", "launch")


def load_launches(workspace: Workspace) -> dict[str, dict[str, Any]]:
    """Returns the launches by name, or none if there is no file."""
    if not (workspace.root / LAUNCH_FILE).exists():
        return {}
    path = workspace.resolve(LAUNCH_FILE, "launch")
    if not path.is_file() or path.stat().st_size > MAX_FILE_BYTES:
        raise WorkbenchError("config_error", f"{path} is not a text file of at most 1 MiB.", _EXAMPLE)
    data, text = read_toml(path)

    def refusal(key: str, problem: str, hint: str = _EXAMPLE) -> WorkbenchError:
        where = f"{path}, line {line_of(key, text)}"
        return WorkbenchError("config_error", f"{where}: {problem}.{name_odd_character(key)}", hint)

    version = data.get("version", LAUNCHES_VERSION)
    if type(version) is not int or version != LAUNCHES_VERSION:
        raise refusal("version", f"version {version!r} is not known", "Write version = 1, or upgrade.")
    for key in data.keys() - {"version", "launch"}:
        raise refusal(key, f"unknown key {key}")
    launches = data.get("launch", {})
    if not isinstance(launches, dict):
        raise refusal("launch", "launch is not a table of names")
    for name, launch in launches.items():
        if not isinstance(launch, dict):
            raise refusal(name, f"{name} is not inside a [launch.NAME] table")
        for key in launch.keys() & _NOT_IN_A_LAUNCH:
            raise refusal(key, f"a launch cannot name a {key}", "Remove it, and choose when you run.")
    return launches


def find_launch(workspace: Workspace, name: str) -> dict[str, Any]:
    launches = load_launches(workspace)
    if name in launches:
        return launches[name]
    close = difflib.get_close_matches(name, launches, n=1)
    known = f"Did you mean {close[0]}?" if close else f"The launches are {', '.join(launches)}."
    raise invalid_argument("launch", f"{LAUNCH_FILE} has no launch {name}", known if launches else _EXAMPLE)


def launch_refusal(workspace: Workspace, name: str, key: str, problem: str) -> WorkbenchError:
    """Returns the error, with its line, for a launch's value that deploy_and_run does not take."""
    path = workspace.root / LAUNCH_FILE
    text = read_toml(path)[1]
    table = re.search(rf"^[ \t]*\[launch\.[\"']?{re.escape(name)}[\"']?[\].]", text, re.M)
    start = table.start() if table else 0
    line = text.count("\n", 0, start) + line_of(key.partition(".")[0], text[start:])
    hint = "A launch takes the arguments of deploy_and_run, but for target."
    return WorkbenchError("config_error", f"{path}, line {line}: launch {name}: {key}: {problem}.", hint)
