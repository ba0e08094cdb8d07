"""Confines the host paths that calls name."""

import os
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.model.errors import invalid_argument


@dataclass(frozen=True)
class Workspace:
    """The folders in which calls may read and write. The first root is the project's."""

    roots: tuple[Path, ...]
    protected: tuple[Path, ...]
    """The workbench's own folders and ~/.ssh, which may lie inside a root."""

    @property
    def root(self) -> Path:
        return self.roots[0]

    def resolve(self, path: str, field: str, *, base: Path | None = None) -> Path:
        """Returns the real path of the argument `field`, which need not exist, if a tool may touch it."""
        if not path or "\0" in path:
            raise invalid_argument(field, "is not a path", "Give a path inside the workspace.")
        try:
            real = Path(os.path.realpath((base or self.root) / path))
        except (OSError, UnicodeError) as error:
            raise invalid_argument(field, f"is not a path: {error}", "Check its spelling.") from error
        if reason := self._refusal(real):
            hint = f"Use a path under {self.root} that is not hidden, or copy the file there."
            raise invalid_argument(field, f"{path} {reason}.", hint, "path_not_allowed")
        return real

    def allows(self, path: Path) -> bool:
        return self._refusal(Path(os.path.realpath(path))) is None

    def shorten(self, path: Path | str) -> str:
        """Returns `path` for display: relative when it is under the first root."""
        return str(Path(path).relative_to(self.root)) if Path(path).is_relative_to(self.root) else str(path)

    def _refusal(self, real: Path) -> str | None:
        inside = [rest for root in self.roots if (rest := _below(real, root)) is not None]
        if not inside:
            return "is outside the workspace"
        if any(_below(real, folder) is not None for folder in self.protected):
            return "belongs to the workbench or to SSH"
        # libtool keeps the programs and libraries that it builds in .libs.
        if all("/." in rest.replace("/.libs/", "/") for rest in inside):
            return "is a dotfile, or inside a hidden folder"
        return None


def _below(path: Path, folder: Path) -> str | None:
    """Returns the rest of `path` after `folder`, between slashes. It works on text, as pathlib is slow."""
    text, prefix = f"{path}/", str(folder).rstrip("/")
    return text[len(prefix) :] if text.startswith(f"{prefix}/") else None
