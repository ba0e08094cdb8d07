"""Which paths on a target the file tools may name."""

import os
import re
from pathlib import Path, PurePosixPath

from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.targets.target import SCRATCH_PREFIX

WRITABLE_ROOTS = ("/tmp", "/data")
SYSTEM_DIRECTORIES = ("/proc/boot", "/bin", "/sbin", "/usr", "/system")
MAX_PATH_CHARACTERS = 255


def is_below(path: str, directory: str) -> bool:
    return path.startswith(directory.rstrip("/") + "/")


def check_target_path(path: str, field: str, *, plain: bool = True, root_allowed: bool = False) -> None:
    """Refuses a path that is not absolute and normal. `plain=False` allows any character in its names."""
    if path == "/" and root_allowed:
        return
    pattern = rf"/[A-Za-z0-9._+/-]{{1,{MAX_PATH_CHARACTERS}}}" if plain else r"/[^\0]{1,4095}"
    if not re.fullmatch(pattern, path) or {"", ".", ".."} & set(path.split("/")[1:]):
        characters = f" of up to {MAX_PATH_CHARACTERS} letters, digits and ._+/-" if plain else ""
        hint = f"Give an absolute path{characters} with no //, . or .. and no slash at its end."
        raise invalid_argument(field, f"{path[:80]!r} is not a path on the target", hint)


def writable_root(path: str) -> str:
    """Returns the directory that `path` may be written below. It may be a symlink; nothing under it may."""
    if f"/{SCRATCH_PREFIX}" in f"/{path}" or is_below(f"{path}/", "/tmp/qnx-mcp"):
        raise own_directory(path)
    for root in WRITABLE_ROOTS:
        if is_below(path, root):
            return root
    problem = f"{path} is not below {' or '.join(WRITABLE_ROOTS)}."
    raise invalid_argument("remote_path", problem, "Put the file below one of those.", "path_not_allowed")


def own_directory(path: str) -> WorkbenchError:
    problem = f"{path} is inside the directory where programs and their runs are kept."
    return invalid_argument("remote_path", problem, "Choose another directory.", "path_not_allowed")


def local_writable_root(host: Host, path: str, *, by_agent: bool) -> str:
    """Returns the writable root on `local`. The workspace is writable there, and for agents nothing else."""
    roots = [root for root in host.workspace.roots if PurePosixPath(path).is_relative_to(root)]
    if roots or by_agent:
        host.workspace.resolve(path, "remote_path")
    if roots and Path(path) not in roots:
        return str(roots[0])
    _refuse_protected(host, path, "remote_path")
    return writable_root(path)


def local_readable(host: Host, path: str, field: str, *, scratch: str, by_agent: bool) -> None:
    """Refuses what may not be read on `local`. Agents read only the workspace and the scratch directory."""
    real = Path(os.path.realpath(path))
    if real.is_relative_to(os.path.realpath(scratch)):
        return
    if by_agent or any(real.is_relative_to(root) for root in host.workspace.roots):
        host.workspace.resolve(path, field)
    _refuse_protected(host, path, field)


def _refuse_protected(host: Host, path: str, field: str) -> None:
    real = Path(os.path.realpath(path))
    if any(real.is_relative_to(folder) for folder in host.workspace.protected):
        problem = f"{path} belongs to the workbench or to SSH."
        raise invalid_argument(field, problem, "Use your own shell for that folder.", "path_not_allowed")
