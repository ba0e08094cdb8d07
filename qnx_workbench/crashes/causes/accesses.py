"""Rules for reads and writes that faulted. The last ones name no cause, and give only what is known."""

from qnx_workbench.crashes.causes.aborts import ALLOCATOR
from qnx_workbench.crashes.causes.evidence import MAX_OFFSET, Cause, CauseRule, Evidence, subject
from qnx_workbench.crashes.causes.values import describe, is_no_address, likeness
from qnx_workbench.crashes.instructions import WORD, signed
from qnx_workbench.elf.core_memory import PAGE, READABLE, WRITABLE

# No system maps anything below this unless it is asked to.
_LOWEST_ADDRESS = 16 * PAGE
_OVERWRITTEN = ", so it was probably overwritten, or read from memory that holds no pointer"
_TAKES_A_FORMAT = r"printf|scanf|syslog|slog2?f"
_FORMAT_STEP = "Check each argument against the format."
_BUS_CODES = {
    "BUS_ADRERR": "which is mapped but has nothing behind it, as past the end of a file",
    "BUS_ENDOBJ": "past the end of a mapped object",
}


def _verb(evidence: Evidence) -> str:
    if evidence.access is None:
        return "access"
    return "write access" if evidence.access.is_write else "read access"


def _pointer(evidence: Evidence) -> int | None:
    """Returns the pointer that the fault is counted from: one on the line, or else the instruction's own."""
    if evidence.bad_pointers:
        return next(iter(evidence.bad_pointers.values()))
    access = evidence.access
    is_near = access and access.base is not None and abs(signed(access.address - access.base)) < MAX_OFFSET
    return access.base if access and is_near else None


def _holder(evidence: Evidence) -> str:
    return subject(list(evidence.bad_pointers)) if evidence.bad_pointers else "the pointer is"


def _naming(evidence: Evidence, value: str | None = None) -> str:
    """Returns " (`p` is VALUE)", or nothing if no pointer on the line is to blame."""
    return f" ({_holder(evidence)} {value or hex(_pointer(evidence) or 0)})" if evidence.bad_pointers else ""


def _offset(evidence: Evidence, pointer: int) -> str:
    offset = signed((evidence.address or 0) - pointer)
    return f" at offset {offset:#x}" if offset else ""


def _misaligned(evidence: Evidence) -> Cause | None:
    access, instruction = evidence.access, evidence.instruction
    if access and instruction and evidence.is_misaligned(access) and evidence.is_mapped(access.address):
        needs = f": `{instruction.mnemonic}` needs a multiple of {instruction.alignment}"
    elif evidence.code_name == "BUS_ADRALN" and evidence.address is not None:
        needs = ""
    else:
        return None
    names = [name for name, value in evidence.pointers.items() if access and value == access.base]
    named = f" ({subject(names)} {evidence.pointers[names[0]]:#x})" if names else ""
    return Cause(
        f"misaligned memory access at {evidence.address:#x}{needs}{named}",
        "Align the object as its type demands, or copy its bytes with memcpy instead of casting a pointer.",
    )


def _nothing_behind_the_mapping(evidence: Evidence) -> Cause | None:
    where = _BUS_CODES.get(evidence.code_name)
    if where is None or evidence.address is None:
        return None
    return Cause(
        f"{_verb(evidence)} at {evidence.address:#x}, {where}",
        "Check that the file or shared memory object is, and stays, as long as its mapping.",
    )


def _inside_the_allocator(evidence: Evidence) -> Cause | None:
    if not evidence.passes_through(ALLOCATOR):
        return None
    at = f" at {evidence.address:#x}" if evidence.address is not None else ""
    text = f"the allocator faulted{at}{_naming(evidence)}, which suggests heap corruption or a bad free"
    return Cause(text, needs_sanitizer=True)


def _dead_object(evidence: Evidence) -> Cause | None:
    for name, vtable in evidence.vtables.items():
        return Cause(
            f"`{name}` points to no live object: its vtable pointer is {describe(evidence, vtable)}. "
            "The object was freed, overwritten or never constructed",
            needs_sanitizer=True,
        )
    return None


def _null_or_minus_one(evidence: Evidence) -> Cause | None:
    pointer, address = _pointer(evidence), evidence.address
    if pointer == WORD - 1:
        return Cause(
            f"{_verb(evidence)}{_offset(evidence, -1)} through a pointer that is -1, "
            f"the value of MAP_FAILED{_naming(evidence, '-1')}",
            "Check the call that gave the pointer. mmap and its kin fail with MAP_FAILED, not with NULL.",
        )
    if address is None or not (pointer == 0 or (address == 0 and not evidence.bad_pointers)):
        return None
    if evidence.signal and evidence.signal.code is None and evidence.signal is evidence.facts.signal:
        return Cause(
            f"{_verb(evidence)} at {address:#x}, going by the instruction; "
            f"the core records no fault address, but {_holder(evidence)} 0x0"
        )
    return Cause(f"NULL pointer dereference{_offset(evidence, 0)}{_naming(evidence, 'NULL')}")


def _first_pages(evidence: Evidence) -> Cause | None:
    """Explains a low address in both ways, since a member of a NULL object looks like a small number."""
    address = evidence.address
    if address is None or address >= _LOWEST_ADDRESS or evidence.is_mapped(address):
        return None
    named = _naming(evidence)
    if not named and evidence.passes_through(_TAKES_A_FORMAT):
        return Cause(
            f"{_verb(evidence)} at {address:#x}, through an argument that is a small number and no address",
            _FORMAT_STEP,
        )
    return Cause(
        f"{_verb(evidence)} at {address:#x}{named}, which is an offset from a NULL pointer, "
        "or a small number used as a pointer"
    )


def _read_only(evidence: Evidence) -> Cause | None:
    address, access = evidence.address, evidence.access
    if address is None or not (access.is_write if access else evidence.code_name == "SEGV_ACCERR"):
        return None
    mapping, loaded = evidence.facts.mapping_at(address), evidence.facts.object_at(address)
    if not (mapping.flags & (READABLE | WRITABLE) == READABLE if mapping else loaded):
        return None
    inside = f", among the string literals, constants and code of {loaded.name}" if loaded else ""
    return Cause(f"write to read-only memory at {address:#x}{inside}")


def _index(evidence: Evidence) -> Cause | None:
    """Blames an index if the line's element lies at the fault, in other memory than its array's start."""
    for element in evidence.elements if evidence.address is not None else ():
        is_at_the_fault = 0 <= (evidence.address or 0) - element.address < PAGE
        rights = _rights(evidence, element.array)
        if is_at_the_fault and rights and rights != _rights(evidence, element.address):
            is_literal = element.index_name == str(element.index)
            named = "" if is_literal else f": `{element.index_name}` is {element.index}"
            return Cause(f"{_verb(evidence)} to `{element.expression}`, which is out of bounds{named}")
    return None


def _rights(evidence: Evidence, address: int) -> int:
    mapping = evidence.facts.mapping_at(address)
    return mapping.flags if mapping else READABLE * evidence.is_mapped(address)


def _past_the_end(evidence: Evidence) -> Cause | None:
    address = evidence.address or 0
    below = evidence.facts.mapping_at(address - 64)
    if not (below and below.flags & WRITABLE and below.end <= address):
        return None
    text = f"{_verb(evidence)} at {address:#x}, just past the end of writable memory"
    return Cause(text, needs_sanitizer=True)


def _not_a_pointer(evidence: Evidence) -> Cause | None:
    pointer = _pointer(evidence)
    if pointer is None or evidence.is_mapped(pointer):
        return None
    like = likeness(evidence, pointer)
    if not (like or is_no_address(pointer)):
        return None
    looks = f" but looks like {like}" if like else ""
    # A small negative value is more often an error code or an int that was cast.
    guess = _OVERWRITTEN if abs(signed(pointer)) >= 2**48 else ""
    return Cause(f"{_holder(evidence)} {pointer:#x}, which is no address{looks}{guess}", needs_sanitizer=True)


def _bad_address(evidence: Evidence) -> Cause:
    address = evidence.address
    if address is None:
        return _no_address(evidence)
    kind = {"SEGV_MAPERR": "unmapped", "SEGV_ACCERR": "protected"}.get(evidence.code_name, "invalid")
    shown = evidence.bad_pointers or {
        name: value for name, value in evidence.pointers.items() if not evidence.is_mapped(value)
    }
    held = ", ".join(f"`{name}` is {value:#x}" for name, value in shown.items())
    source = ", going by the instruction" if evidence.recorded_address is None else ""
    return Cause(
        f"{_verb(evidence)} to {kind} memory at {address:#x}{source}" + (f" ({held})" if held else ""),
        _FORMAT_STEP if evidence.passes_through(_TAKES_A_FORMAT) else None,
        needs_sanitizer=evidence.signal_is("SIGSEGV"),
    )


def _no_address(evidence: Evidence) -> Cause:
    known = ["the core records no fault address"]
    if null := [name for name, value in evidence.pointers.items() if value == 0]:
        known[0] += f", but {subject(null)} 0x0 on that line"
    if instruction := evidence.instruction:
        used = " and ".join(f"{access.address:#x}" for access in instruction.accesses)
        known.append(f"the instruction is `{instruction.text}`" + (f", which uses {used}" if used else ""))
    return Cause("; ".join(known))


RULES: tuple[CauseRule, ...] = (
    _misaligned,
    _nothing_behind_the_mapping,
    _inside_the_allocator,
    _dead_object,
    _null_or_minus_one,
    _first_pages,
    _index,
    _past_the_end,
    _read_only,
    _not_a_pointer,
    _bad_address,
)
