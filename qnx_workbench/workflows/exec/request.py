"""What the `exec` command asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.targets.runner.frames import FrameField

STREAM_FIELDS = ("streamed_input", "merged", "tty", "closed")


@dataclass(frozen=True, kw_only=True)
class ExecRequest:
    target: str
    """Empty if none was named."""
    program: Path
    args: tuple[str, ...]
    cwd: Path
    build: Path | None
    """The top of the build folder that holds the program, if it is in one."""
    env: Mapping[str, str]
    library_folders: tuple[Path, ...]
    files: tuple[Path, ...]
    """Those named with --file."""
    streams: tuple[FrameField, ...]
    """The STREAM_FIELDS of the runner's start frame."""
