"""Puts an attempt's sources back into the workspace, and loses nothing. Everything here blocks."""

import contextlib
import hashlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.builds.project.inputs import is_source
from qnx_workbench.builds.project.tree import scan_files
from qnx_workbench.builds.systems.table import is_code
from qnx_workbench.host.digests import Stamp, stamp_at
from qnx_workbench.model.attempts import Attempt
from qnx_workbench.model.changes import Restoration
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.text import list_some
from qnx_workbench.session.changes.diffs import Differ, without_twins
from qnx_workbench.session.changes.store import UNSHOWN, Listing, SourceStore, Version, digest_of
from qnx_workbench.session.changes.store_file import NotKept

MAX_NAMED = 50


@dataclass
class Restore:
    """The way from the workspace as it is now, which it keeps first, to an attempt's sources."""

    store: SourceStore
    attempt: Attempt
    is_generated: Callable[[str, Stamp], bool]
    backup: dict[str, int] = field(default_factory=dict)
    """The snapshots of the workspace as it is now."""
    has_changed: bool = False
    _steps: dict[str, tuple[Version | None, Version | None]] = field(default_factory=dict)
    _left_alone: dict[str, str] = field(default_factory=dict)

    def plan(self, differ: Differ) -> Restoration:
        if not self.attempt.snapshots:
            raise invalid_argument("attempt", f"{self.attempt.name} has no kept sources", "Choose another.")
        with self._as_refusal():
            for scope, snapshot in self.attempt.snapshots.items():
                self._plan_scope(scope, snapshot)
            diff = differ.of_versions(self._steps)
        named = [f"{self.store.name_of(path)}: {why}" for path, why in sorted(self._left_alone.items())]
        others = [f"and {len(named) - MAX_NAMED} more"] if named[MAX_NAMED:] else []
        seen = hashlib.sha256(ascii(sorted(self._steps.items())).encode()).hexdigest()[:24]
        return Restoration(diff=diff, left_alone=(*named[:MAX_NAMED], *others), seen=seen)

    def secure_backup(self) -> None:
        with self._as_refusal():
            self.store.mark_as_backup(self.backup.values())

    def carry_out(self) -> None:
        """Writes every new file beside its place first, so that a full disk leaves all as it was."""
        written: dict[str, str] = {}
        done: list[str] = []
        try:
            for path, (_, wanted) in self._steps.items():
                if wanted:
                    self._write_beside(path, wanted, written)
            for path, (now, _) in self._steps.items():
                if _digest_at(path) != (now and now.digest):
                    raise changed_meanwhile(self.store.name_of(path))
            for path in self._steps:
                if path in written:
                    os.replace(written[path], path)
                else:
                    os.unlink(path)
                done.append(self.store.name_of(path))
                self.has_changed = True
        except OSError as error:
            so_far = (
                f"Only {list_some(done, 5)} changed, and the backup has them." if done else "Nothing changed."
            )
            message = f"Cannot restore {self.store.name_of(path)}: {error.strerror}. {so_far}"
            raise WorkbenchError(
                "copy_failed", message, "Check free space and permissions, then try again."
            ) from error
        finally:
            for temporary in written.values():
                Path(temporary).unlink(missing_ok=True)

    def _plan_scope(self, scope: str, snapshot: int) -> None:
        store = self.store
        paths, folders = store.files_of(snapshot)
        if scope.startswith(UNSHOWN):
            latest = store.take(Listing(scope, {path: stamp_at(path) for path in paths})).id
            changed = (path for path, pair in store.differences(latest, snapshot).items() if all(pair))
            self._left_alone |= dict.fromkeys(changed, "libraries and hidden files are not kept")
            return
        found = (path for folder in folders for path, _, _ in scan_files(store.workspace, Path(folder)))
        stamps = {path: store.stamp_of(path) for path in {*paths, *filter(_is_code, found)}}
        listing = Listing(scope, stamps, folders=folders, is_generated=self.is_generated, rereads=True)
        self.backup[scope] = store.take(listing).id
        for path, (now, wanted) in without_twins(store.differences(self.backup[scope], snapshot)).items():
            if why := self._why_not(path, now, wanted, tuple(os.path.join(folder, "") for folder in folders)):
                self._left_alone[path] = why
            else:
                self._steps[path] = now, wanted

    def _why_not(
        self, path: str, now: Version | None, wanted: Version | None, folders: tuple[str, ...]
    ) -> str:
        if os.path.realpath(path) != path:
            return "it is reached through a link"
        if not self.store.workspace.allows(Path(path)) or (now is None and os.path.lexists(path)):
            return "something else is in its place"
        if wanted and self.store.text_of(wanted) is None:
            return "it was not text, or too large to keep"
        if now and self.store.text_of(now) is None:
            return "it is not text, or too large to keep a backup of"
        # Outside the folders that were listed whole, it may have been there all along.
        return (
            "" if wanted or (_is_code(path) and path.startswith(folders)) else "that attempt did not use it"
        )

    def _write_beside(self, path: str, wanted: Version, written: dict[str, str]) -> None:
        with self._as_refusal():
            if (text := self.store.text_of(wanted)) is None:
                raise NotKept("those sources are no longer kept")
        place = Path(path)
        place.parent.mkdir(parents=True, exist_ok=True)
        descriptor, written[path] = tempfile.mkstemp(dir=place.parent, prefix=".restoring-")
        with os.fdopen(descriptor, "wb") as file:
            os.fchmod(descriptor, stat.S_IMODE(place.stat().st_mode) if place.exists() else wanted.mode)
            file.write(text)
            file.flush()
            os.fsync(descriptor)

    @contextlib.contextmanager
    def _as_refusal(self) -> Iterator[None]:
        try:
            yield
        except NotKept as reason:
            message = f"Cannot restore {self.attempt.name}, and nothing changed: {reason}."
            raise WorkbenchError("copy_failed", message, "Free some space, or raise quota_mb.") from reason


def changed_meanwhile(what: str) -> WorkbenchError:
    message = f"{what} changed after the diff was made, so nothing was restored."
    return WorkbenchError("file_exists", message, "Look at the diff again.")


def _is_code(path: str) -> bool:
    return is_code(path) and is_source(path)


def _digest_at(path: str) -> bytes | None:
    return digest_of(Path(path).read_bytes()) if os.path.isfile(path) else None
