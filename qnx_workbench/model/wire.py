"""Values as JSON.

A field whose default is None is left out while it is None; any other field is always sent.
A field declared with `internal()` is for the workbench and its screens, and no tool result has it.
A result's field that is declared with `inline()` is sent as its own fields, in its place.
"""

from collections.abc import Callable, Mapping
from dataclasses import Field, field, fields, is_dataclass
from functools import cache
from operator import attrgetter
from pathlib import PurePath
from typing import Any, TypeVar

from qnx_workbench.model.errors import WorkbenchError

T = TypeVar("T")
Json = dict[str, Any]


def internal(default: T) -> T:
    return field(default=default, metadata={"internal": True})


def inline() -> Any:
    return field(metadata={"inline": True})


def to_wire(value: object, *, with_internal: bool = False) -> Any:
    if value is None or isinstance(value, (int, float)) or (type(value) is str and value.isascii()):
        return value
    if isinstance(value, (str, PurePath)):
        return _encodable(str(value))
    if isinstance(value, (list, tuple)):
        return [to_wire(item, with_internal=with_internal) for item in value]
    if is_dataclass(value):
        return {
            name: to_wire(item, with_internal=with_internal)
            for name, read, optional in _layout(value.__class__, with_internal)
            if (item := read(value)) is not None or not optional
        }
    if isinstance(value, Mapping):
        return {
            _encodable(str(key)): to_wire(item, with_internal=with_internal) for key, item in value.items()
        }
    raise TypeError(f"{type(value).__name__} has no JSON form")


def failure(error: WorkbenchError) -> Json:
    """Returns the result of a call that failed."""
    kept = to_wire(error.partial) or {}
    kept.pop("ok", None)
    return {"ok": False, "error": to_wire(error.problem), **kept}


def error_of(result: Json) -> WorkbenchError:
    """Returns the error of a failed result. The other fields become its `partial`, still as JSON."""
    error = result["error"]
    rest = without(result, "ok", "error")
    return WorkbenchError(
        error["code"], error["message"], error.get("hint", ""), details=error.get("details"), partial=rest
    )


def checked(result: Json) -> Json:
    """Returns a call's result, or raises its error."""
    if "error" in result:
        raise error_of(result)
    return result


def partial_of(kind: type[T], error: WorkbenchError) -> T | None:
    """Returns the result that came beside a call's error, if it is a `kind`."""
    try:
        return from_wire(kind, error.partial)
    except ValueError:
        return None


def from_wire(kind: type[T], data: object) -> T:
    """Returns the value that `data` stands for. Fields that `kind` lacks, such as `ok`, are ignored."""
    if isinstance(data, dict) and is_dataclass(kind):
        data = data | {part.name: data for part in fields(kind) if part.metadata.get("inline")}
    value: T = adapter_for(kind).validate_python(data)  # type: ignore[arg-type]
    return value


def sent_fields(kind: Any) -> dict[str, Field[Any]]:
    """Returns a dataclass's fields by their paths, with those of an `inline()` part in its place."""
    found: dict[str, Field[Any]] = {}
    for part in fields(kind):
        if part.metadata.get("inline"):
            found |= {f"{part.name}.{path}": inner for path, inner in sent_fields(part.type).items()}
        else:
            found[part.name] = part
    return found


def _encodable(text: str) -> str:
    # File names that are not UTF-8 arrive with lone surrogates, which JSON readers refuse.
    return text if text.isascii() else text.encode("utf-8", "replace").decode()


@cache
def _layout(kind: Any, with_internal: bool) -> tuple[tuple[str, Callable[[Any], Any], bool], ...]:
    return tuple(
        (sent.name, attrgetter(path), sent.default is None)
        for path, sent in sent_fields(kind).items()
        if with_internal or not sent.metadata.get("internal")
    )


@cache
def adapter_for(kind: Any) -> Any:
    """Returns what `from_wire` reads a type with. Making it is slow, so a caller may do that ahead."""
    from pydantic import TypeAdapter  # Slow to import, and the first paint does not need it.

    return TypeAdapter(kind)


def without(fields: Json, *names: str) -> Json:
    return {name: value for name, value in fields.items() if name not in names}
