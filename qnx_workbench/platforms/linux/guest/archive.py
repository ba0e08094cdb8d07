"""Writes an initramfs. Written by hand, it can hold root's files and device nodes without being root."""

import stat
from pathlib import PurePosixPath


class Initramfs:
    """A cpio archive in the `newc` format. The kernel unpacks several that follow each other."""

    def __init__(self) -> None:
        self._data = bytearray()
        self._directories: set[str] = {"."}
        self._entries = 0

    def add_directory(self, path: str, mode: int = 0o755, *, owner: int = 0) -> None:
        if path not in self._directories:
            self._directories.add(path)
            self._add(path, stat.S_IFDIR | mode, owner=owner)

    def add_file(self, path: str, content: bytes | str, mode: int = 0o644, *, owner: int = 0) -> None:
        self._add(path, stat.S_IFREG | mode, content.encode() if isinstance(content, str) else content, owner)

    def add_link(self, path: str, target: str) -> None:
        self._add(path, stat.S_IFLNK | 0o777, target.encode())

    def add_character_device(self, path: str, major: int, minor: int) -> None:
        self._add(path, stat.S_IFCHR | 0o600, device=(major, minor))

    def finish(self) -> bytes:
        self._add("TRAILER!!!", 0)
        return bytes(self._data)

    def _add(
        self, path: str, mode: int, content: bytes = b"", owner: int = 0, device: tuple[int, int] = (0, 0)
    ) -> None:
        self.add_directory(str(PurePosixPath(path).parent))
        self._entries += 1
        name = path.encode() + b"\0"
        # inode, mode, uid, gid, links, mtime, size, the containing device, the node's device, name, checksum
        fields = (self._entries, mode, owner, owner, 1, 0, len(content), 0, 0, *device, len(name), 0)
        for part in (b"070701" + b"".join(b"%08x" % field for field in fields) + name, content):
            self._data += part + bytes(-len(part) % 4)
