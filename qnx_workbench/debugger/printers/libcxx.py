"""Printers for the commonest types of libc++, which is QNX's library, for toolchains that bring none.

Debian's clang has none, and nor has a host that reads a QNX core with its own gdb.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import gdb
import gdb.types

MAX_TREE_DEPTH = 128
_TYPE = re.compile(r"std::__(?:1|2|ndk1)::(\w+)<.*>$")

Children = Iterable[tuple[str, Any]]


class Text:
    def __init__(self, text: Any, hint: str | None = None) -> None:
        self._text, self._hint = text, hint

    def to_string(self) -> Any:
        return self._text

    def display_hint(self) -> str | None:
        return self._hint


class Container(Text):
    def __init__(self, text: str, children: Callable[[], Children], hint: str | None = None) -> None:
        super().__init__(text, hint)
        self.children = children


def member(value: Any, name: str, pair: str) -> Any:
    """Returns a member. Before LLVM 20 it is the first half of a pair whose second takes no room."""
    try:
        return value[name]
    except gdb.error:
        holder = value[pair]
        return holder.cast(holder.type.strip_typedefs().fields()[0].type)["__value_"]


def numbered(values: Iterable[Any]) -> Children:
    return ((f"[{index}]", value) for index, value in enumerate(values))


def characters(first: Any, count: Any) -> Text:
    # gdb 13 divides by zero on a pointer to a typedef that it has not looked into yet.
    plain = first.dereference().type.strip_typedefs().pointer()
    return Text(first.cast(plain).lazy_string(length=min(int(count), 2**31 - 1)), "string")


def string(value: Any) -> Text:
    layout = member(value, "__rep_", "__r_")
    short, long = layout["__s"], layout["__l"]
    try:
        is_long, size = int(short["__is_long_"]), int(short["__size_"])
    except gdb.error:
        # Before LLVM 15 the flag is the lowest bit of the size.
        size, is_long = divmod(int(short["__size_"]) & 0xFF, 2)
    if is_long:
        return characters(long["__data_"], long["__size_"])
    return characters(short["__data_"][0].address, size)


def string_view(value: Any) -> Text:
    ending = "_" if gdb.types.has_field(value.type, "__data_") else ""
    return characters(value[f"__data{ending}"], value[f"__size{ending}"])


def vector(value: Any) -> Container:
    first = value["__begin_"]
    if value.type.template_argument(0).code == gdb.TYPE_CODE_BOOL:
        size, width = int(value["__size_"]), 8 * first.dereference().type.sizeof

        def at(index: int) -> Any:
            return bool(int(first[index // width]) >> index % width & 1)
    else:
        size, at = int(value["__end_"] - first), first.__getitem__
    return Container(f"std::vector of length {size}", lambda: numbered(map(at, range(size))), "array")


def array(value: Any) -> Container:
    size, elements = int(value.type.template_argument(1)), value["__elems_"]
    return Container("std::array", lambda: numbered(elements[index] for index in range(size)), "array")


def node_pointer(table: Any) -> Any:
    return gdb.lookup_type(f"{table.type.strip_typedefs().tag}::__node_pointer")


def in_order(node: Any, kind: Any, depth: int = 0) -> Iterator[Any]:
    """Yields the values of a tree. The depth is bounded, since memory that is not yet set may be a circle."""
    if int(node) and depth < MAX_TREE_DEPTH:
        node = node.cast(kind)
        yield from in_order(node["__left_"], kind, depth + 1)
        yield node["__value_"]
        yield from in_order(node["__right_"], kind, depth + 1)


def chained(node: Any, kind: Any) -> Iterator[Any]:
    while int(node):
        yield node.cast(kind)["__value_"]
        node = node["__next_"]


def keys_and_values(entries: Iterable[Any]) -> Iterator[Any]:
    for entry in entries:
        inner = next((name for name in ("__cc_", "__cc") if gdb.types.has_field(entry.type, name)), None)
        pair = entry[inner] if inner else entry
        yield from (pair["first"], pair["second"])


def keyed(name: str, value: Any) -> Container:
    """Prints a map or a set, ordered or not."""
    if name.startswith("unordered"):
        table = value["__table_"]
        size, first = member(table, "__size_", "__p2_"), member(table, "__first_node_", "__p1_")["__next_"]
        walk: Callable[[Any, Any], Iterator[Any]] = chained
    else:
        table, walk = value["__tree_"], in_order
        size, first = (
            member(table, "__size_", "__pair3_"),
            member(table, "__end_node_", "__pair1_")["__left_"],
        )
    kind, text = node_pointer(table), f"std::{name} with {size} element{'s' * (int(size) != 1)}"
    if name.endswith("map"):
        return Container(text, lambda: numbered(keys_and_values(walk(first, kind))), "map")
    return Container(text, lambda: numbered(walk(first, kind)), "array")


def optional(value: Any) -> Text:
    if not int(value["__engaged_"]):
        return Text("std::optional [no contained value]")
    return Container("std::optional", lambda: [("[contained value]", value["__val_"])])


def unique_ptr(value: Any) -> Container:
    held = value["__ptr_"]
    if held.type.strip_typedefs().code != gdb.TYPE_CODE_PTR:
        held = held.cast(held.type.strip_typedefs().fields()[0].type)["__value_"]
    return Container(f"std::unique_ptr<{value.type.template_argument(0)}>", lambda: [("get()", held)])


def counted_ptr(name: str, value: Any) -> Container:
    control = value["__cntrl_"]
    # The count of owners is stored less one, in the word after the table of virtual functions.
    owners = int(control.cast(gdb.lookup_type("long").pointer())[1]) + 1 if int(control) else None
    state = "empty" if owners is None else f"use count {owners}"
    text = f"std::{name}<{value.type.template_argument(0)}> ({state})"
    return Container(text, lambda: [("get()", value["__ptr_"])])


PRINTERS: dict[str, Callable[[Any], Text]] = {
    "basic_string": string,
    "basic_string_view": string_view,
    "vector": vector,
    "array": array,
    "optional": optional,
    "unique_ptr": unique_ptr,
}


def find_printer(value: Any) -> Text | None:
    kind = value.type.strip_typedefs()
    if kind.code in (gdb.TYPE_CODE_REF, gdb.TYPE_CODE_RVALUE_REF):
        kind = kind.target().strip_typedefs()
    if not (found := _TYPE.match(kind.tag or "")):
        return None
    name = found[1]
    try:
        value = value.cast(kind) if value.type.code == gdb.TYPE_CODE_TYPEDEF else value
        value = value if value.type.code == gdb.TYPE_CODE_STRUCT else value.referenced_value().cast(kind)
        if re.fullmatch("(unordered_)?(multi)?(map|set)", name):
            return keyed(name, value)
        if name in ("shared_ptr", "weak_ptr"):
            return counted_ptr(name, value)
        return PRINTERS[name](value) if name in PRINTERS else None
    except (gdb.error, RuntimeError, IndexError, ValueError):
        # The type lacks its debug information, or has a layout that is not known here.
        return None


gdb.pretty_printers.append(find_printer)
