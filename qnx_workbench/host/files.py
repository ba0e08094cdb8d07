"""Creates, replaces and removes the workbench's own files. Everything here blocks."""

import contextlib
import errno
import hashlib
import os
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO


def make_private_directory(path: Path) -> Path:
    """Creates `path`, and any missing parent, with mode 0700."""
    if not path.is_dir():
        make_private_directory(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
    return path


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Gives a new file, of mode 0600, that takes the place of `path` at once unless the block fails."""
    descriptor, temporary = tempfile.mkstemp(dir=make_private_directory(path.parent), prefix=".new-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
        os.replace(temporary, path)
    except BaseException:
        os.unlink(temporary)
        raise


def write_atomically(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def provide_script(path: Path, text: str) -> None:
    """Writes a private executable, unless it is there. Its path must depend on its text."""
    if not os.access(path, os.X_OK):
        write_atomically(path, os.fsencode(text))
        path.chmod(0o700)


def write_sparsely(file: BinaryIO, data: bytes) -> None:
    """Appends `data`, as a hole if it is all zeros."""
    if data == bytes(len(data)):
        file.truncate(file.seek(len(data), os.SEEK_CUR))
    else:
        file.write(data)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remove_tree(path: Path | str) -> None:
    """Removes all that it can, follows no link and enters no mount. Then raises the first failure, if any.

    shutil.rmtree will not do, since it empties whatever is mounted inside.
    """
    path = Path(path)
    with contextlib.suppress(FileNotFoundError), _opened(path.parent, os.O_PATH) as parent:
        failures: list[OSError] = []
        _remove(parent, path, _mount_of(parent), failures)
        if failures:
            raise failures[0]


def discard_tree(path: Path | str) -> None:
    """Removes a tree as `remove_tree` does, and leaves what cannot be removed without an error."""
    with contextlib.suppress(OSError):
        remove_tree(path)


def _remove(parent: int, path: Path, mount: str, failures: list[OSError]) -> None:
    try:
        with _opened(path.name, os.O_PATH | os.O_NOFOLLOW, parent) as entry:
            if _mount_of(entry) != mount:
                raise OSError(errno.EBUSY, f"Something is mounted on {path}")
            if not stat.S_ISDIR(os.fstat(entry).st_mode):
                return os.unlink(path.name, dir_fd=parent)
            for name in os.listdir(f"/proc/self/fd/{entry}"):
                _remove(entry, path / name, mount, failures)
        os.rmdir(path.name, dir_fd=parent)
    except FileNotFoundError:
        pass
    except OSError as error:
        failures.append(error)


def _mount_of(descriptor: int) -> str:
    """Returns the id of a file's mount. st_dev will not do, since a bind mount may share it."""
    return Path(f"/proc/self/fdinfo/{descriptor}").read_text().partition("mnt_id:")[2].split()[0]


@contextlib.contextmanager
def _opened(path: Path | str, flags: int, parent: int | None = None) -> Iterator[int]:
    descriptor = os.open(path, flags, dir_fd=parent)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
