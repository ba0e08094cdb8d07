"""Writes compile_commands.json at the workspace's root, where clangd looks, unless the user has one."""

import asyncio
import contextlib
import hashlib
import json
import os
import re
from pathlib import Path

from qnx_workbench.builds.clangd.commands import read_database
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.locks import exclusively
from qnx_workbench.builds.project.files import short_digest
from qnx_workbench.builds.project.tree import is_skipped
from qnx_workbench.host.commands import run_command
from qnx_workbench.host.context import Host
from qnx_workbench.host.files import write_atomically
from qnx_workbench.host.locations import shipped
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.builds import CompileCommand

DATABASE = "compile_commands.json"
GIT_TIMEOUT_S = 10
# clangd reads these too, and one of ours would hide them.
_OTHERS = ("build/compile_commands.json", "compile_flags.txt")
_WRITTEN = StoredFormat(1, lambda fields: str(fields["sha256"]))


async def publish_commands(job: Job, directory: Path) -> None:
    """Adds a build's commands to the file. The last build of a source decides its entry."""
    host, toolchain, entries = job.host, job.site.toolchain, job.compile_commands
    if entries is None and job.build_dir and is_skipped(job.build_dir):
        text = job.site.with_host_paths(await job.site.read(job.build_dir, DATABASE))
        entries = await asyncio.to_thread(read_database, text, toolchain)
    root = next((root for root in host.workspace.roots if directory.is_relative_to(root)), None)
    if not entries or not root:
        return
    # A project gets this header through its environment.
    if not toolchain.conventions.has_slog2 and "sys/slog2.h" in job.inputs.included_names:
        headers = f"-isystem{shipped('native') / 'slog2'}"
        entries = [entry | {"arguments": [*entry["arguments"], headers]} for entry in entries]
    path = root / DATABASE
    record = host.locations.state / "compile-commands" / f"{short_digest(str(root))}.json"
    # An editor's help is no reason to fail a build, as in a folder that cannot be written.
    with contextlib.suppress(OSError):
        async with exclusively(host, str(path)):
            data = await asyncio.to_thread(_merged, path, record, entries)
            if data and await _hide_from_git(host, root):
                await asyncio.to_thread(_write, path, record, data)


def _merged(path: Path, record: Path, entries: list[CompileCommand]) -> bytes | None:
    """Returns the file's new content, or None for no change. Ours gives way to the user's. This blocks."""
    old = path.read_bytes() if os.path.lexists(path) else None
    if old is not None and (path.is_symlink() or _digest(old) != _WRITTEN.load(record)):
        return None
    others = {folder / name for folder in path.parents for name in (DATABASE, *_OTHERS)} - {path}
    if any(map(os.path.exists, others)):
        path.unlink(missing_ok=True)
        return None
    by_file = {entry["file"]: entry for entry in (*json.loads(old or "[]"), *entries)}
    lines = (json.dumps(entry) for file, entry in sorted(by_file.items()) if os.path.exists(file))
    new = ("[\n" + ",\n".join(lines) + "\n]\n").encode()
    return None if new == old else new


def _write(path: Path, record: Path, data: bytes) -> None:
    write_atomically(path, data)
    _WRITTEN.save(record, {"sha256": _digest(data)})


async def _hide_from_git(host: Host, root: Path) -> bool:
    """Has git ignore the file, in the repository's private list. Returns False if git would show it."""
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return True

    async def git(*words: str) -> tuple[int | None, str]:
        said = await run_command(["git", *words], timeout_s=GIT_TIMEOUT_S, cwd=root, env=host.environment)
        return said.exit_code, said.text

    if not host.which("git") or (await git("check-ignore", "-q", DATABASE))[0] == 0:
        return True
    status, said = await git("rev-parse", "--git-path", "info/exclude", "--show-prefix")
    if status != 0:
        return False
    name, prefix = [*said.split("\n"), ""][:2]
    exclude, pattern = root / name, "/" + re.sub(r"([*?[\\])", r"\\\1", prefix) + DATABASE
    exclude.parent.mkdir(exist_ok=True)
    with exclude.open("ab+") as file:
        file.seek(0)
        if os.fsencode(pattern) not in file.read().splitlines():
            file.write(os.fsencode(f"\n{pattern}\n"))
    return (await git("check-ignore", "-q", DATABASE))[0] == 0


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
