"""Loads the toolchain's own printers into gdb, and bounds how much any printer reads.

gdb's auto-loading stays off, since it would also run a script that a binary names or holds. So the printers
are looked for only beside gdb itself and in the system's folders.
"""

import contextlib
import glob
import importlib
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

import gdb

MAX_ELEMENTS = 100
"""For a container and all those inside it. Each element costs a round trip to a target."""

Lookup = Callable[[Any], Any]


class Allowance:
    left = 0
    depth = 0


class Bounded:
    """Another printer, whose elements end when the outermost container's allowance is used up."""

    def __init__(self, printer: Any) -> None:
        self._printer = printer

    def __getattr__(self, name: str) -> Any:
        if name not in ("to_string", "display_hint"):
            raise AttributeError(name)
        return getattr(self._printer, name)

    def children(self) -> Iterator[tuple[str, Any]]:
        # A map's elements are its keys and values in turn.
        step = 2 if getattr(self._printer, "display_hint", str)() == "map" else 1
        Allowance.left = Allowance.left if Allowance.depth else MAX_ELEMENTS - 2
        Allowance.depth += 1
        try:
            for index, child in enumerate(self._printer.children()):
                if Allowance.left <= 0 and index and index % step == 0:
                    yield from [("...", "..."), ("....", "...")][:step]
                    return
                Allowance.left -= 1
                yield child
        finally:
            Allowance.depth -= 1


def bounded(lookup: Lookup) -> Lookup:
    def find(value: Any) -> Any:
        printer = lookup(value)
        return Bounded(printer) if hasattr(printer, "children") else printer

    return find


def without_libcxx(match: Callable[[Any, str], Any]) -> Callable[[Any, str], Any]:
    """Keeps libc++'s types from a matcher of libstdc++'s, which would fail on their members."""
    return lambda kind, name: None if re.match(r"std::__[12]::", kind.tag or "") else match(kind, name)


def import_from_toolchain(module: str) -> Any:
    """Imports a module from the first of the toolchain's folders that has it, or returns None."""
    shares = (os.path.dirname(os.path.dirname(gdb.PYTHONDIR)), "/usr/local/share", "/usr/share")
    folders = (
        folder
        for share in shares
        for pattern in ("gdb/python", "gdb", "gcc/python", "gcc-*/python", "gcc-data/*/*/python", "libcxx")
        for folder in sorted(glob.glob(os.path.join(glob.escape(share), pattern)), reverse=True)
    )
    for folder in folders:
        if os.path.isfile(os.path.join(folder, *module.split(".")) + ".py"):
            sys.path.insert(0, folder)
            with contextlib.suppress(Exception):
                return importlib.import_module(module)
    return None


sys.dont_write_bytecode = True
if printers := import_from_toolchain("libcxx.printers"):
    gdb.pretty_printers.insert(0, printers.LibcxxPrettyPrinter("libc++"))
if printers := import_from_toolchain("libstdcxx.v6.printers"):
    # It would take libc++'s types for its own, whose inline namespace it passes over, so it comes last.
    gdb.pretty_printers.append(printers.libstdcxx_printer)
gdb.pretty_printers[:] = map(bounded, gdb.pretty_printers)
if methods := import_from_toolchain("libstdcxx.v6.xmethods"):
    earlier = list(gdb.xmethods)
    methods.register_libstdcxx_xmethods(None)
    for matcher in (matcher for matcher in gdb.xmethods if matcher not in earlier):
        matcher.match = without_libcxx(matcher.match)
