"""Answers `size()`, `[]`, `*` and the like from an object's members, since gdb may call nothing.

libstdc++ brings such answers for its sequences and smart pointers. libc++ brings none.
"""

import re
from collections.abc import Callable
from typing import Any

import gdb
import gdb.xmethod

_TYPE = re.compile(r"std::(__(?:1|2|ndk1)::|__cxx11::)?(\w+)<.*>$")

Read = Callable[..., Any]


def printer_of(value: Any) -> Any:
    if (printer := gdb.default_visualizer(value)) is None:
        raise gdb.error(f"No printer knows {value.type}.")
    return printer


def text_size(value: Any) -> int:
    return int(printer_of(value).to_string().length)


def character(value: Any, index: int) -> Any:
    start = gdb.Value(int(printer_of(value).to_string().address))
    return start.cast(value.type.template_argument(0).pointer())[index]


def contained(value: Any) -> Any:
    if not (parts := list(getattr(printer_of(value), "children", list)())):
        raise gdb.GdbError("The optional has no value.")
    return parts[0][1]


def stated_size(value: Any) -> int:
    """Returns the count with which every printer of a container begins, such as "with 2 elements"."""
    return int(re.findall(r"(?:length|with) (\d+)", str(printer_of(value).to_string()))[0])


def first_member(holder: Any) -> Any:
    """Returns a pointer. Before LLVM 20 a unique_ptr has it in a pair whose second half takes no room."""
    kind = holder.type.strip_typedefs()
    return holder if kind.code == gdb.TYPE_CODE_PTR else holder.cast(kind.fields()[0].type)["__value_"]


def sized(size: Read) -> dict[str, Read]:
    return {"size": size, "empty": lambda value: not size(value)}


def indexed(size: Read, at: Read) -> dict[str, Read]:
    def checked(value: Any, index: Any) -> Any:
        if not 0 <= int(index) < size(value):
            raise gdb.GdbError(f"There is no element {int(index)}: it has {size(value)}.")
        return at(value, int(index))

    ends = {"front": lambda value: checked(value, 0), "back": lambda value: checked(value, size(value) - 1)}
    return {**sized(size), **ends, "operator[]": checked}


def pointing(pointer: Read) -> dict[str, Read]:
    return {"get": pointer, "operator->": pointer, "operator*": lambda value: pointer(value).dereference()}


def vector_element(value: Any, index: int) -> Any:
    first = value["__begin_"]
    if value.type.template_argument(0).code != gdb.TYPE_CODE_BOOL:
        return first[index]
    word, bit = divmod(index, 8 * first.dereference().type.sizeof)
    return bool(int(first[word]) >> bit & 1)


_KEYED = [f"{a}{b}{c}" for a in ("", "unordered_") for b in ("", "multi") for c in ("map", "set")]
OF_BOTH = {
    "basic_string": indexed(text_size, character),
    "optional": {"operator*": contained, "operator->": lambda value: contained(value).address},
    **dict.fromkeys(_KEYED, sized(stated_size)),
}
OF_LIBCXX = {
    **OF_BOTH,
    "vector": indexed(stated_size, vector_element),
    "array": indexed(
        lambda value: int(value.type.template_argument(1)), lambda value, i: value["__elems_"][i]
    ),
    "unique_ptr": pointing(lambda value: first_member(value["__ptr_"])),
    "shared_ptr": pointing(lambda value: value["__ptr_"]),
}


class Worker:
    def __init__(self, name: str, read: Read) -> None:
        self._name, self._read = name, read

    def get_arg_types(self) -> Any:
        return gdb.lookup_type("long") if self._name == "operator[]" else None

    def get_result_type(self, this: Any, *arguments: Any) -> Any:
        return gdb.Value(self(this, *arguments)).type

    def __call__(self, this: Any, *arguments: Any) -> Any:
        value = this.dereference()
        return self._read(value.cast(value.type.strip_typedefs()), *arguments)


class Matcher:
    name, enabled, methods = "qnx-workbench", True, None

    def match(self, kind: Any, name: str) -> Worker | None:
        if not (found := _TYPE.match(kind.tag or "")):
            return None
        table = OF_BOTH if found[1] in (None, "__cxx11::") else OF_LIBCXX
        read = table.get(found[2], {}).get(name)
        return Worker(name, read) if read else None


gdb.xmethod.register_xmethod_matcher(None, Matcher())
