"""Hands the printers' scripts to a gdb as commands, which also reaches a gdb on a target."""

from functools import cache
from pathlib import Path

WITHOUT_PRINTERS = "python gdb.pretty_printers.clear(); gdb.current_progspace().pretty_printers.clear()"
SCRIPTS = tuple(Path(__file__).with_name(name) for name in ("libcxx.py", "accessors.py", "toolchain.py"))


@cache
def printer_commands() -> tuple[str, ...]:
    """Returns commands of gdb's console. A gdb without Python refuses them. This blocks."""
    texts = (script.read_bytes() for script in SCRIPTS)
    return tuple(f"python exec(bytes.fromhex('{text.hex()}'), {{}})" for text in texts)
