"""Source lines for addresses, and readable C++ names, from the programs that come with a compiler."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.context import Host
from qnx_workbench.platforms.qnx.sdp import find_sdp

TIMEOUT_S = 30
_ADDRESS = re.compile(r"^0x([0-9a-f]+)\n", re.MULTILINE)
_FILE_AND_LINE = re.compile(r"(.+):([1-9]\d*)( \(discriminator \d+\))?")
_MANGLED = re.compile(r"_Z[\w.$]+")


@dataclass(frozen=True, slots=True)
class SourcePlace:
    function: str | None
    file: str | None
    line: int | None


async def places_at(host: Host, binary: Path, addresses: Collection[int]) -> dict[int, list[SourcePlace]]:
    """Returns the place of each address that `binary` knows, then the places that it was inlined into."""
    lines = [hex(address) for address in addresses]
    answer = await _ask(host, "addr2line", ["-a", "-f", "-i", "-C", "-e", str(binary.absolute())], lines)
    _, *parts = _ADDRESS.split(answer)
    found = {int(address, 16): _places(text) for address, text in zip(parts[::2], parts[1::2], strict=True)}
    return {address: places for address, places in found.items() if places}


async def demangle(host: Host, names: Collection[str]) -> dict[str, str]:
    """Returns the readable form of each C++ name among `names`, or nothing on a host without c++filt."""
    mangled = sorted({name for name in names if _MANGLED.fullmatch(name)})
    readable = (await _ask(host, "c++filt", [], mangled)).splitlines()
    return dict(zip(mangled, readable, strict=True)) if len(readable) == len(mangled) else {}


def _places(text: str) -> list[SourcePlace]:
    places = []
    lines = text.splitlines()
    for function, where in zip(lines[::2], lines[1::2], strict=False):
        if found := _FILE_AND_LINE.fullmatch(where):
            places.append(SourcePlace(None if function == "??" else function, found[1], int(found[2])))
        elif function != "??":
            places.append(SourcePlace(function, None, None))
    return places


async def _ask(host: Host, tool: str, options: list[str], lines: list[str]) -> str:
    """Runs a tool from PATH or the SDP. Any build of it reads the files of any architecture."""
    if not lines:
        return ""
    program: str | Path | None = host.which(tool) or host.which(f"llvm-{tool.replace('+', 'x')}")
    if not program and (sdp := await find_sdp(host)):
        program = sdp.tool(f"ntox86_64-{tool}") or sdp.tool(f"ntoaarch64-{tool}")
    if not program:
        return ""
    environment = {**host.environment, "LC_ALL": "C", "DEBUGINFOD_URLS": ""}
    question = "".join(f"{line}\n" for line in lines).encode()
    result = await run_command([str(program), *options], timeout_s=TIMEOUT_S, env=environment, stdin=question)
    return result.text if result.ok else ""
