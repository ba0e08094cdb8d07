"""What running a virtual target needs to know about its kind of image."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from qnx_workbench.host.commands import CommandResult
from qnx_workbench.host.context import Host
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.targets import Arch
from qnx_workbench.model.text import ESCAPE, sanitise

HOSTNAME_PATTERN = "[A-Za-z0-9-]{1,63}"


@dataclass(frozen=True, slots=True, kw_only=True)
class ImageRequest:
    name: str
    arch: Arch
    ram: str
    cpus: int
    options: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class BuiltImage:
    host_keys: tuple[str, ...]
    mac: str | None = None
    release: str | None = None
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class OneProgram:
    """A program for an image to run at boot, between two lines on the console."""

    path: Path
    arch: Arch
    marker: str
    template: Path | None = None

    def script(self, path_in_guest: str) -> str:
        # The bare echoes put each marker at the start of a line, whatever was printed before it.
        return (
            f"echo; echo {self.marker}_BEGIN\n"
            f"{path_in_guest} </dev/null\n"
            f'status=$?; echo; echo "{self.marker}_EXIT=$status"\n'
        )


@dataclass(frozen=True, slots=True, kw_only=True)
class Hardware:
    """The machine that an image expects."""

    boards: tuple[str, ...]
    """For -machine. The first that this QEMU has is used."""
    emulated_cpu: str
    kvm_cpus: tuple[str, ...]
    """Tried in order."""
    bus: Literal["pci", "device"]
    """How virtio devices attach: QEMU calls the memory-mapped ones `device`."""
    network_card: str = "virtio-net-pci"
    """On the PCI bus."""
    kernel: Path
    initrd: Path | None = None
    disk: Path | None = None
    """A raw disk."""
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Symptom:
    """A console line that explains a failed boot. After a `fatal` one, waiting is of no use."""

    pattern: str
    cause: str
    hint: str
    fatal: bool = True
    blames_cpu: bool = False


@dataclass
class BuildLog:
    """What the host's tools said while building an image."""

    steps: list[tuple[Sequence[str], CommandResult]] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(
            f"$ {' '.join(argv)}\n{(result.stdout + result.stderr).decode(errors='replace')}"
            for argv, result in self.steps
        )


class ImageKind(Protocol):
    """Builds one operating system's images, and knows how they boot."""

    symptoms: tuple[Symptom, ...]
    """The most telling first."""
    booted_pattern: str
    """Matches the console once start-up has finished."""
    booting_pattern: str | None
    """Matches a console on which start-up goes on, although it had seemed to be over."""

    async def check(self, host: Host, request: ImageRequest) -> None:
        """Refuses a request that cannot be built, before anything is made."""

    async def build(
        self, host: Host, directory: Path, request: ImageRequest, public_key: Path, log: BuildLog
    ) -> BuiltImage:
        """Fills the empty `directory` with an image to which `public_key` can log in as root."""

    async def prepare_once(self, host: Host, directory: Path, program: OneProgram) -> None: ...

    async def build_once(self, host: Host, directory: Path, program: OneProgram, log: BuildLog) -> None: ...

    def hardware(self, directory: Path, arch: Arch, release: str | None = None) -> Hardware: ...

    def clock_commands(self, now: float) -> tuple[tuple[str, ...], ...]:
        """Returns ways to set the guest's clock, to be tried in order."""


def check_options(options: Sequence[str], allowed: dict[str, str]) -> None:
    """Refuses an option that `allowed` lacks, or whose value does not match its pattern there."""
    for option in options:
        key, _, value = option.partition("=")
        if key not in allowed:
            hint = f"Write --key=value, with one of {', '.join(allowed)}."
            raise invalid_argument("options", f"{option[:80]!r} is not an option of this image", hint)
        if not re.fullmatch(allowed[key], value):
            hint = f"Write {key}=VALUE, where VALUE matches {allowed[key]}."
            raise invalid_argument("options", f"{key} cannot be {value[:80]!r}", hint)


def plain_text(data: bytes) -> str:
    """Returns console bytes as text, without the moves and colours that were meant for a terminal."""
    text = ESCAPE.sub("", data.decode(errors="replace"))
    return sanitise(re.sub(r"[\0\a\r]", "", text), limit=None, multiline=True)


def find_symptom(console: str, symptoms: Sequence[Symptom]) -> tuple[Symptom, str] | None:
    """Returns the most telling symptom on the console, with the line that shows it."""
    for symptom in symptoms:
        if found := re.search(symptom.pattern, console, re.M):
            start = console.rfind("\n", 0, found.start()) + 1
            return symptom, console[start : start + 200].partition("\n")[0].strip()
    return None
