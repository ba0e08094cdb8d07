"""What one instruction was about to do, from gdb's disassembly and the registers. Pure.

This gives the address of a fault where the core has none, and tells a pointer from the offset added to it.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from qnx_workbench.model.targets import Arch

WORD = 2**64
Read = Callable[[int, int], bytes]
"""Takes an address and a count. The result is short where the core lacks the bytes."""

_X86_PREFIX = re.compile(r"^(?:(?:lock|rep\w*|notrack|bnd|data16|cs|ds) )+")
_X86_MEMORY = re.compile(r"\*?(?:%[de]s:)?(-?0x\w+)?(?:\((?:%(r\w+))?(?:,%(r\w+)(?:,(\d))?)?\))?(?:\{.*\})?")
_X86_NO_ACCESS = re.compile(r"lea[lq]?$|nop|prefetch")
_X86_ONLY_READS = re.compile(r"cmp(?!xchg)|test|push|call|jmp|i?div|i?mul|bt[wlq]?$|f(?!n?i?st)|ldmxcsr")
_X86_ALIGNED_MOVE = re.compile(r"v?mov(ap[sd]|dqa|nt(p[sd]|dq))")
# SSE's packed arithmetic needs an aligned operand. Its unaligned and partial moves do not, nor does AVX's.
_X86_PACKED = re.compile(r"(?!v|mov|cvt|pmov|pinsr|pextr|pcmp[ei]str|insert|extract)(p\w+|\w+p[sd])$")
_ARM_MEMORY = re.compile(r"\[(x\d+|sp)(?:, #(-?\d+)|, ([wx])(\d+)(?:, (lsl|[su]xt[wx])(?: #(\d))?)?)?\]")
_ARM_WRITES = re.compile(r"st|cas|swp|ld(add|clr|eor|set)")


@dataclass(frozen=True, slots=True, kw_only=True)
class Access:
    address: int
    is_write: bool
    base: int | None = None
    """The value of the register that the address is counted from."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Instruction:
    text: str
    mnemonic: str
    accesses: tuple[Access, ...] = ()
    alignment: int = 1
    """What the address must be a multiple of."""
    target: int | None = None
    """Where a return, or a call or jump through a pointer, leads."""
    divisor: int | None = None

    @property
    def is_trap(self) -> bool:
        return self.mnemonic in ("ud2", "ud1", "brk", "udf")


def registers_used(text: str, arch: Arch) -> list[str]:
    """Returns gdb's names of the general registers that `decode` needs."""
    if arch == "x86_64":
        named = re.findall(r"%([re](?:[abcd]x|[sd]i|[sb]p)|r\d+d?)\b", text)
        return list(dict.fromkeys(["sp", *named, *(["rbp"] if text.startswith("leave") else [])]))
    numbers = re.findall(r"\b[wx](\d+)\b", text)
    return list(dict.fromkeys(["sp", "x30", *(f"x{number}" for number in numbers)]))


def decode(text: str, arch: Arch, registers: Mapping[str, int], read: Read) -> Instruction:
    """Works out the instruction's accesses, target and divisor, and leaves out what is not certain."""
    mnemonic, _, operands = _X86_PREFIX.sub("", text).partition(" ")
    bare = Instruction(text=text, mnemonic=mnemonic)
    try:
        if arch == "x86_64":
            return _decode_x86(bare, operands, registers, read)
        return replace(bare, accesses=_arm_accesses(mnemonic, operands, registers))
    except KeyError:  # gdb did not give a register.
        return bare


def signed(value: int, bits: int = 64) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def number_at(read: Read, address: int, size: int = 8) -> int | None:
    data = read(address, size)
    return int.from_bytes(data, "little") if len(data) == size else None


def _decode_x86(bare: Instruction, text: str, registers: Mapping[str, int], read: Read) -> Instruction:
    name, sp = bare.mnemonic, registers["sp"]
    operands = re.findall(r"(?:\([^)]*\)|[^,(])+", re.split(r" [#<]", text)[0])
    is_jump = name.startswith(("call", "j", "loop"))
    accesses: list[Access] = []
    for index, operand in enumerate(operands):
        is_written = index == len(operands) - 1 and not _X86_ONLY_READS.match(name)
        if not (_X86_NO_ACCESS.match(name) or (is_jump and not operand.startswith("*"))):
            accesses += filter(None, [_x86_access(operand, text, registers, is_written)])

    def first_operand(size: int) -> int | None:
        if accesses:
            return number_at(read, accesses[0].address, size)
        return registers.get(operands[0].lstrip("*%"))

    if name.startswith("ret"):
        bare = replace(bare, target=number_at(read, sp))
    elif is_jump and text.startswith("*"):
        bare = replace(bare, target=first_operand(8))
    elif re.match(r"i?div[bwlq]?$", name) and operands:
        size = {"b": 1, "w": 2, "l": 4}.get(name[-1], 8)
        divisor = first_operand(size)
        bare = replace(bare, divisor=None if divisor is None else signed(divisor, 8 * size))
    elif (vector := re.search(r"%([xyz])mm", text)) and (
        _X86_ALIGNED_MOVE.match(name) or _X86_PACKED.match(name)
    ):
        bare = replace(bare, alignment={"x": 16, "y": 32, "z": 64}[vector[1]])
    if name.startswith(("call", "push")):
        accesses.append(Access(address=(sp - 8) % WORD, is_write=True, base=sp))
    elif name.startswith(("ret", "pop", "leave")) and name != "popcnt":
        top = registers["rbp"] if name.startswith("leave") else sp
        accesses.append(Access(address=top, is_write=False, base=top))
    return replace(bare, accesses=tuple(accesses))


def _x86_access(operand: str, text: str, registers: Mapping[str, int], is_write: bool) -> Access | None:
    found = _X86_MEMORY.fullmatch(operand)
    if not found or not any(found.groups()):
        return None
    offset, base, index, scale = found.groups()
    if base == "rip":
        worked_out = re.search(r"# (0x\w+)", text)
        return Access(address=int(worked_out[1], 16), is_write=is_write) if worked_out else None
    address = int(offset or "0", 16) + (registers[index] * int(scale or 1) if index else 0)
    start = registers[base] if base else None
    return Access(address=(address + (start or 0)) % WORD, is_write=is_write, base=start)


def _arm_accesses(name: str, text: str, registers: Mapping[str, int]) -> tuple[Access, ...]:
    if name == "dc" and text.startswith("zva, "):
        return (Access(address=registers[text.removeprefix("zva, ")], is_write=True),)
    found = _ARM_MEMORY.search(text)
    if not found or name.startswith("prf"):
        return ()
    base, offset, width, index, extension, shift = found.groups()
    added = int(offset or 0)
    if index:
        added = registers[f"x{index}"]
        if width == "w":
            added = signed(added, 32) if extension == "sxtw" else added % 2**32
        added <<= int(shift or 0)
    start = registers[base]
    return (Access(address=(start + added) % WORD, is_write=bool(_ARM_WRITES.match(name)), base=start),)
