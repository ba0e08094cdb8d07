"""What a run's summary says of the loader: the libraries that it could not find, and those from the SDP."""

import re
from collections.abc import Iterable

from qnx_workbench.model.run_results import RunRecord

MAX_NAMED = 5
MAX_SEARCHED_CHARACTERS = 16_384
# The output is the target's, so only what looks like a file's name or a symbol is repeated.
_NAME = r"([\w./+@-]{1,200})"
_MISSING = re.compile(
    rf"ldd:FATAL: Could not (?:pre)?load library {_NAME}\s*$"  # QNX
    rf"|: error while loading shared libraries: {_NAME}: cannot open shared object file"  # glibc
    rf"|^Error loading shared library {_NAME}: No such file",  # musl
    re.MULTILINE | re.ASCII,
)
_UNRESOLVED = re.compile(
    rf"^unknown symbol: {_NAME}(?: referenced from {_NAME})?\s*$", re.MULTILINE | re.ASCII
)
_FATAL_SYMBOL = re.compile(r"ldd:FATAL: (Could not resolve all symbols|Unresolved symbol)")
_C_LIBRARY = re.compile(r"libc\.(so|musl).*")
_OTHER_SYSTEM = "That is the C library of another release or system. Build the program for this target."
_SUPPLY_IT = (
    "A copy in the workspace is deployed with a `source` or `binary` that is linked with it. "
    "Otherwise send it with file_put, and name its folder as LD_LIBRARY_PATH in `env`."
)


def explain_loader_failure(output: str) -> str | None:
    """The cause and the next step, if the end of `output` has a fatal message of a loader's."""
    output = output[-MAX_SEARCHED_CHARACTERS:]
    if names := list(dict.fromkeys("".join(groups) for groups in _MISSING.findall(output))):
        step = _OTHER_SYSTEM if any(map(_C_LIBRARY.fullmatch, names)) else _SUPPLY_IT
        return f"Its output says that the loader could not find {_listed(names)}. {step}"
    if _FATAL_SYMBOL.search(output) and (found := _UNRESOLVED.search(output)):
        user = f", which {found[2]} needs" if found[2] else ""
        return (
            f"Its output says that the loader could not find the symbol {found[1]}{user}. A library on the "
            "target differs from the one that was linked: build with the SDP that its image was made from."
        )
    return None


def is_the_loaders(line: str) -> bool:
    return bool(_MISSING.search(line) or _FATAL_SYMBOL.search(line)) or line.startswith("Error relocating ")


def describe_sdp_libraries(records: Iterable[RunRecord]) -> str:
    """A sentence with a space before it, or "" if nothing came from the SDP."""
    names = list(dict.fromkeys(file.name for run in records for file in run.libraries if file.from_sdp))
    if not names:
        return ""
    copies = "copy was" if len(names) == 1 else "copies were"
    return f" The target lacks {_listed(names)}, so the SDP's {copies} deployed."


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MAX_NAMED} more" if len(names) > MAX_NAMED else ""
    return ", ".join(names[:MAX_NAMED]) + more
