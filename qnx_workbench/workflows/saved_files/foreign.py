"""Says what a file is when it is nothing that can be opened."""

import re
from pathlib import Path

from qnx_workbench.model.errors import WorkbenchError

_WHAT_OPENS = (
    "Open the output of pidin or slog2info, a crash line, a sanitizer report, a core, or a fault trace."
)
_AS_TEXT = "Save the output as plain text."
_UNPACK = "Unpack it, and open the files inside."
_UNMARKED = "UTF-16 with no byte-order mark"

_SIGNATURES = (
    (
        rb"\x7fELF",
        "a program or a library, not a core",
        "To explain a core, name both: open CORE --binary PROGRAM.",
    ),
    (rb"PK\x03\x04", "a zip archive or an office document", f"{_UNPACK} {_AS_TEXT}"),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf|Rar!", "packed in a form other than gzip, bzip2, xz or zstd", _UNPACK),
    (rb"(?:[\t-~]\0){8}", _UNMARKED, "Convert it with `iconv -f UTF-16LE -t UTF-8`."),
    (rb"(?:\0[\t-~]){8}", _UNMARKED, "Convert it with `iconv -f UTF-16BE -t UTF-8`."),
    (rb"\x89PNG|\xff\xd8\xff|GIF8", "a picture", _AS_TEXT),
    (rb"%PDF-|\{\\rtf|\xd0\xcf\x11\xe0", "a formatted document", _AS_TEXT),
)
_TEXTS = (
    (
        r"\b[A-Z][a-z]{2}\s+\d+\s[\d:]{8}(?:\.\d+)?\s+[0-7]\s+\d+\s+\d+\s|Time\s+Sev\s+Major\s+Minor",
        "sloginfo output, from the logger before slog2",
        "Save the output of slog2info.",
    ),
    (
        r"\bPID\s+TID\s+PRI\s+STATE|\bPID\s+NAME\s+MSEC|\d\s+[A-Z][A-Za-z]+\s+\d+:\d\d:\d\d\s+[\d.]+%",
        "top or hogs output, which names no blockers",
        "Save the output of plain pidin.",
    ),
    (r"\bTRACEPRINTER|\bt:0x[0-9a-f]+\sCPU:", "traceprinter output", _WHAT_OPENS),
    (r"^QNX_BUILDID=|^DESCRIPTION=", "the output of `use -i`", _WHAT_OPENS),
    (r'^[*^=](?:stopped|done|thread-)|^~"', "a gdb transcript", "Open the core itself."),
    (r"^(?:pidin|slog2info): .*", "only an error message", "Run the command again, and save its output."),
    (r"^[ \t]*(?:USER +PID|UID +PID|PID +TTY)", "ps output", "Save the output of pidin."),
    (
        r"\bShutdown\[\d+,\d+\]\sS/C/F=",
        "the dump that QNX's kernel prints when it stops",
        "Read it with QNX's technical note on kernel dumps.",
    ),
    (
        r"(?:Memory fault|Segmentation fault|Bus error|Abort(?:ed)?|Illegal instruction|exception)"
        r"\s+\(core dumped\)",
        "a shell's word that a program crashed, which does not say where",
        "Open the core that it left: open CORE --binary PROGRAM.",
    ),
    (
        r"^[ \t]*\d+[ \t]*\|.*\|"
        r"|^[ \t]*\d+[ \t].*[ \t](?:RECEIVE|REPLY|CONDVAR|NANOSLEEP|SIGWAITINFO|MUTEX)\b",
        "rows with no header, so their columns cannot be identified",
        "Keep pidin's first line when you filter it.",
    ),
)
_CONTROL_BYTES = re.compile(rb"[\x00-\x06\x0e-\x19]")


def refuse_binary(path: Path, start: bytes) -> None:
    """Raises `unrecognised_file` if `start` begins a known kind of file that cannot be opened."""
    for signature, what, hint in _SIGNATURES:
        if re.match(signature, start, re.S):
            raise unrecognised(path, f"it is {what}.", hint)


def explain(path: Path, start: bytes, text: str) -> WorkbenchError:
    """Returns the error for a text in which nothing was found, saying what it seems to be."""
    if len(_CONTROL_BYTES.findall(start)) * 20 > len(start):
        return unrecognised(path, "it is not text.", _WHAT_OPENS)
    for pattern, what, hint in _TEXTS:
        if re.search(pattern, text, re.M):
            return unrecognised(path, f"it is {what}.", hint)
    if not text.strip():
        return unrecognised(path, "it is empty.", "Save the output again.")
    first = text.strip().partition("\n")[0][:80]
    return unrecognised(path, f"no line of it is pidin's or slog2info's. It begins: {first}", _WHAT_OPENS)


def unrecognised(path: Path, cause: str, hint: str) -> WorkbenchError:
    return WorkbenchError("unrecognised_file", f"Cannot open {path}: {cause}", hint)
