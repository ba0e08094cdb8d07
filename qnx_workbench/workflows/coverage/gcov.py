"""Finds the gcov that belongs to a note's compiler, and reads the lines and functions that it reports."""

import asyncio
import gzip
import json
import os
import re
import tempfile
from collections import Counter
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.platforms.qnx.sdp import find_sdp
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.platforms.toolchain import cpu_name
from qnx_workbench.workflows.coverage.counts import COUNTS_SUFFIX
from qnx_workbench.workflows.coverage.notes import NOTES_SUFFIX, read_header

TIMEOUT_S = 120
OBJECTS_AT_ONCE = 50
_FIRST_WITH_JSON = 9
_CLANG_VERSIONS = ((4, 2), (4, 8), (11, 1))
"""The versions of gcc whose format clang writes."""


@dataclass
class SourceCounts:
    """How often each line ran, and each function, which goes by its name and its first line."""

    lines: Counter[int] = field(default_factory=Counter)
    functions: Counter[tuple[str, int]] = field(default_factory=Counter)


@dataclass(frozen=True)
class Gcov:
    command: tuple[str, ...]
    environment: Mapping[str, str]

    async def read(
        self, objects: Sequence[tuple[Path, Path | None]]
    ) -> AsyncGenerator[list[tuple[str, SourceCounts]], None]:
        """Yields the sources of each object, which is a note with its counts if it has any, in order."""
        for start in range(0, len(objects), OBJECTS_AT_ONCE):
            batch = objects[start : start + OBJECTS_AT_ONCE]
            with tempfile.TemporaryDirectory(prefix="qnx-workbench-gcov-") as folder:
                for index, (note, counts) in enumerate(batch):
                    Path(folder, f"{index}{NOTES_SUFFIX}").symlink_to(note.absolute())
                    if counts:
                        Path(folder, f"{index}{COUNTS_SUFFIX}").symlink_to(counts.absolute())
                argv = [*self.command, *(f"{index}{NOTES_SUFFIX}" for index in range(len(batch)))]
                said = await run_command(argv, timeout_s=TIMEOUT_S, cwd=Path(folder), env=self.environment)
                for index, (note, _) in enumerate(batch):
                    output = next(Path(folder).glob(f"{index}.*gcov*"), None)
                    if not (said.ok and output):
                        why = f"it took over {TIMEOUT_S} s" if said.timed_out else said.complaint
                        message = f"{self.command[0]} cannot read the counts of {note.stem}: {why}"
                        raise WorkbenchError("copy_failed", message, "Build it afresh, and run it again.")
                    yield await asyncio.to_thread(list, read_output(output))


def version_of(note: Path) -> tuple[int, int]:
    """Returns the version of gcc that a note is for. 12.2 is `B22*`, and the older 4.8 is `408*`."""
    first, second, third, _ = read_header(note)[4:8][::-1].ljust(4, b"0")
    if first >= ord("A"):
        return (first - ord("A")) * 10 + second - ord("0"), third - ord("0")
    return first - ord("0"), (second - ord("0")) * 10 + third - ord("0")


async def find_gcov(host: Host, version: tuple[int, int], os: Os, arch: Arch, release: str | None) -> Gcov:
    """Returns the gcov of this version. Another one would misread the notes."""
    cpu, (major, minor) = cpu_name(arch), version
    sdp = await find_sdp(host, release) if SYSTEMS[os].has_sdp else None
    environment = sdp.environment if sdp else host.environment
    names = (f"{prefix}gcov{suffix}" for prefix in (f"{cpu}-linux-gnu-", "") for suffix in ("", f"-{major}"))
    for program in filter(None, (sdp and sdp.tool(f"nto{cpu}-gcov"), *map(host.which, names))):
        said = await run_command([str(program), "--version"], timeout_s=TIMEOUT_S, env=environment)
        if re.match(rf".* {major}\.{minor}\.\d", said.text):
            return Gcov((str(program), "--json-format" if major >= _FIRST_WITH_JSON else "-i"), environment)
    if version in _CLANG_VERSIONS and (llvm := _find_llvm_cov(host)):
        return Gcov((llvm, "gcov", "-i"), host.environment)
    wanted = "llvm-cov" if version in _CLANG_VERSIONS else f"gcov {major}.{minor}"
    hint = "Install it on the host, and run again."
    raise WorkbenchError("tool_missing", f"This host has no {wanted} to read the counts with.", hint)


def _find_llvm_cov(host: Host) -> str | None:
    """Looks beside clang too, since Debian puts it on PATH only with a version in its name."""
    beside = Path(os.path.realpath(host.which("clang") or "/")) / ".." / "llvm-cov"
    return host.which("llvm-cov") or host.which(os.path.normpath(beside))


def read_output(path: Path) -> Iterator[tuple[str, SourceCounts]]:
    """Yields each source in one of gcov's files. Its name is relative if gcov does not know the folder."""
    if path.suffix == ".gz":
        return _read_json(os.fsdecode(gzip.decompress(path.read_bytes())))
    return _read_text(os.fsdecode(path.read_bytes()))


def _read_json(text: str) -> Iterator[tuple[str, SourceCounts]]:
    report = json.loads(text, strict=False)
    for file in report["files"]:
        counts = SourceCounts()
        for line in file["lines"]:
            counts.lines[line["line_number"]] += line["count"]
        for function in file["functions"]:
            counts.functions[function["name"], function["start_line"]] += function["execution_count"]
        yield os.path.join(report.get("current_working_directory", ""), file["file"]), counts


def _read_text(text: str) -> Iterator[tuple[str, SourceCounts]]:
    """Reads the format of llvm-cov, and of gcc up to 8, which is QNX 7.1's compiler."""
    sources: dict[str, SourceCounts] = {}
    folder, counts = "", SourceCounts()
    for tag, _, value in (line.partition(":") for line in text.split("\n")):
        fields = value.split(",")
        if tag == "cwd":
            folder = value
        elif tag == "file":
            counts = sources.setdefault(os.path.join(folder, value), SourceCounts())
        elif tag == "lcount":
            counts.lines[int(fields[0])] += int(fields[1])
        elif tag == "function":
            counts.functions[fields[-1], int(fields[0])] += int(fields[-2])
    yield from sources.items()
