"""The ways in which the workbench, and the tools that it drives, may write a secret."""

import itertools
import json

from qnx_workbench.model.text import sanitise

MIN_LINE_LENGTH = 8
_GDB_REPEAT_THRESHOLD = 10
_C_ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', (f"\\{letter}" for letter in 'abtnvfr"\\'), strict=True))
_GDB_BYTES = [_C_ESCAPES.get(byte, chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in range(256)]


def forms_of(secret: str) -> set[str]:
    """Returns the secret, its encodings and its lines, since logs and summaries take a line at a time."""
    lines = [line for line in map(str.strip, secret.splitlines()) if len(line) >= MIN_LINE_LENGTH]
    data = secret.encode(errors="replace")
    shell_quoted = _shell_quoted(secret)
    return {
        secret,
        *lines,
        shell_quoted,
        _shell_quoted(shell_quoted),  # A flag inside CFLAGS, or a command inside `sh -c`.
        _shell_quoted(shell_quoted).replace("$", "$$"),  # The same, for make.
        json.dumps(secret)[1:-1],
        json.dumps(secret, ensure_ascii=False)[1:-1],
        repr(secret)[1:-1],
        sanitise(secret, limit=None),
        data.hex(" "),  # Device traffic that is not all text.
        _gdb_escaped(data),
        _gdb_with_repeats(data),
        # A vector of characters, which are signed or not.
        *(_gdb_listed(data, signed=signed) for signed in (False, True)),
    }


def _shell_quoted(text: str) -> str:
    return text.replace("'", "'\"'\"'")


def _gdb_escaped(data: bytes) -> str:
    return "".join(_GDB_BYTES[byte] for byte in data)


def _gdb_listed(data: bytes, *, signed: bool) -> str:
    """Writes bytes as gdb writes the elements of a container, as in `97 'a', 39 '\\''`."""
    quoted = {ord('"'): '"', ord("'"): "\\'"}
    numbers = (byte - 256 * (signed and byte > 127) for byte in data)
    return ", ".join(f"{number} '{quoted.get(number, _GDB_BYTES[number % 256])}'" for number in numbers)


def _gdb_with_repeats(data: bytes) -> str:
    """Writes bytes as gdb does, as in `"ab", 'c' <repeats 12 times>, "de"`, less the outermost quotes."""
    runs = [bytes(run) for _, run in itertools.groupby(data)]
    parts = []
    for is_long, alike in itertools.groupby(runs, lambda run: len(run) > _GDB_REPEAT_THRESHOLD):
        if is_long:
            parts += [f"'{_GDB_BYTES[run[0]]}' <repeats {len(run)} times>" for run in alike]
        else:
            parts.append(f'"{_gdb_escaped(b"".join(alike))}"')
    return ", ".join(parts).removeprefix('"').removesuffix('"')
