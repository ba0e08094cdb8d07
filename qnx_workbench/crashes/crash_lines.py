"""Explains QNX's crash lines, and finds their source lines in a binary."""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from qnx_workbench.crashes.sanitizers.frames import Build, read_frames, user_frame
from qnx_workbench.crashes.sanitizers.text import PrintedFrame
from qnx_workbench.debugger.binutils import SourcePlace, demangle, places_at
from qnx_workbench.elf.binaries import describe_binary, find_symbols, is_loadable
from qnx_workbench.elf.core_memory import PAGE
from qnx_workbench.host.context import Host
from qnx_workbench.model.crashes import CrashLine

FAR_FROM_SYMBOL_BYTES = 4096

_MEANINGS = {
    "SEGV_MAPERR": "an access to memory that is not mapped",
    "SEGV_ACCERR": "an access that the memory's protection forbids",
    "SEGV_STKERR": "a stack error",
    "SEGV_GPERR": "a general protection fault",
    "BUS_ADRALN": "a misaligned access",
    "BUS_ADRERR": "an access to a physical address that does not exist",
    "BUS_OBJERR": "a hardware error in mapped memory",
    "FPE_INTDIV": "an integer division by zero",
}
_NAME_ENDINGS = re.compile(r"(\.so)(\.\d+)*|[.-](sym|debug|dbg|unstripped)$|_g$")


@dataclass(frozen=True)
class _Layout:
    path: Path
    is_fixed: bool
    """It is always loaded at the addresses that it was linked for."""
    symbols: dict[str, set[int]]


async def explain_crash_lines(
    host: Host, crashes: Sequence[CrashLine], binary: Path | None
) -> tuple[CrashLine, ...]:
    """Gives each line a summary, and source lines from `binary`. Raises as `describe_binary` does."""
    if binary:
        crashes = await _with_source_lines(host, crashes, binary)
    names = await demangle(host, [crash.symbol for crash in crashes if crash.symbol])
    explained = []
    for crash in crashes:
        if crash.symbol in names:
            crash = replace(crash, symbol=names[crash.symbol], mangled_symbol=crash.symbol)
        explained.append(replace(crash, summary=_summarise(crash)))
    return tuple(explained)


async def _with_source_lines(host: Host, crashes: Sequence[CrashLine], binary: Path) -> list[CrashLine]:
    layouts = await asyncio.to_thread(_read_layouts, binary, crashes)
    located = [_locate(crash, layouts) for crash in crashes]
    places: dict[tuple[str, int], list[SourcePlace]] = {}
    for layout in layouts:
        addresses = {address for holder, address, _ in located if holder is layout}
        found = await places_at(host, layout.path, addresses)
        places |= {(str(layout.path), address): at for address, at in found.items()}
    explained = []
    for crash, (holder, address, note) in zip(crashes, located, strict=True):
        if holder and (key := (str(holder.path), address)) in places:
            printed = PrintedFrame(address=crash.instruction_address, module=key[0], offset=address)
            crash = replace(crash, frames=tuple(read_frames([printed], Build(places=places))))
        if holder and not any(frame.line for frame in crash.frames or ()):
            note = f"{holder.path.name} has no source line for this address: name the build with -g."
        explained.append(replace(crash, note=note))
    return explained


def _read_layouts(binary: Path, crashes: Sequence[CrashLine]) -> list[_Layout]:
    """Reads `binary`, and then the libraries beside it that the lines name. It blocks."""
    names = sorted({PurePosixPath(crash.object).name for crash in crashes if crash.object} - {binary.name})
    beside = [binary.parent / name for name in names if is_loadable(binary.parent / name)]
    symbols = {crash.symbol for crash in crashes if crash.symbol}
    return [
        _Layout(path, describe_binary(path).type == "executable", find_symbols(path, symbols))
        for path in (binary, *beside)
    ]


def _locate(crash: CrashLine, layouts: Sequence[_Layout]) -> tuple[_Layout | None, int, str | None]:
    """Returns the file that holds the instruction, its address there, and a note on any doubt or failure."""
    name = PurePosixPath(crash.object or crash.program).name
    note = f"The instruction is in {name}: name that file with --binary."
    if not crash.object:
        note = f"The line is from {name}: name that program with --binary."
    for layout in layouts:
        printed = crash.instruction_address if layout.is_fixed else crash.file_offset
        has_name = _stem(layout.path.name) == _stem(name)
        if printed is None:
            note = "The line does not say where in its file the instruction is." if has_name else note
            continue
        address = int(printed, 16)
        if crash.symbol and crash.symbol_offset:
            starts = layout.symbols.get(crash.symbol, set())
            if {(address - int(crash.symbol_offset, 16)) & mask for mask in (~0, ~1)} & starts:
                return layout, address, None
            if has_name:
                note = f"{layout.path.name} is another build: it does not have that symbol at that address."
        elif has_name:
            note = f"That holds if this build of {name} ran, and the fault was in no library."
            return layout, address, note
    return None, 0, note


def _stem(name: str) -> str:
    return _NAME_ENDINGS.sub(lambda found: found[1] or "", name)


def _summarise(crash: CrashLine) -> str:
    subject = f"{crash.program} (pid {crash.pid})"
    if crash.sent_by is not None:
        sender = "itself" if crash.sent_by == crash.pid else f"process {crash.sent_by}"
        return f"{subject} was ended by {crash.signal_name}, sent by {sender}."
    cause = _cause(crash)
    sentence = f"{subject} died of {crash.signal_name}{_place(crash)}{f': {cause}' if cause else ''}."
    return f"{sentence} {crash.note}" if crash.note else sentence


def _place(crash: CrashLine) -> str:
    name = PurePosixPath(crash.object).name if crash.object else None
    holder = "" if name is None else f" of {name}"
    frames = crash.frames or ()
    if (frame := user_frame(frames) or next(iter(frames), None)) and frame.file:
        return f" in {frame.label} at {PurePosixPath(frame.file).name}:{frame.line}"
    offset = f" at file offset {crash.file_offset}" if crash.file_offset else ""
    if not crash.symbol:
        return offset + holder if offset or name is None else f" in {name}"
    if int(crash.symbol_offset or "0", 16) >= FAR_FROM_SYMBOL_BYTES:
        nearest = f"{crash.symbol_offset} past {crash.symbol}, which is only the nearest exported name"
        return f"{offset or ' in the code'}{holder} ({nearest})"
    past = f" + {crash.symbol_offset}" if crash.symbol_offset else ""
    return f" in {crash.symbol}{past}{holder}{offset and f',{offset}'}"


def _cause(crash: CrashLine) -> str | None:
    meaning = _MEANINGS.get(crash.si_code_name or "")
    # For other signals `ref` is the instruction's address, and after a protection fault it is 0.
    has_address = crash.signal_name in ("SIGSEGV", "SIGBUS") and crash.si_code_name != "SEGV_GPERR"
    if crash.fault_address is None or not has_address:
        return meaning
    address = int(crash.fault_address, 16)
    if crash.fault_address == crash.instruction_address and crash.signal_name == "SIGSEGV":
        return f"a jump to {f'{address:#x}' if address else 'NULL'}, where there is no code"
    if address < PAGE and crash.signal_name == "SIGSEGV":
        return f"an access to NULL plus {address:#x}" if address else "an access to NULL"
    return f"{meaning or 'an access'}, at {address:#x}"
