"""An operation's input schema as flat fields of text, and those fields as its arguments again."""

import json
import math
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from qnx_workbench.model.wire import Json

Schema = Mapping[str, Any]
FieldPath = tuple[str | int, ...]
_SECRETS = ("password", "passphrase")
_SEVERAL_LINES = ("scenario", "stdin")
_HOW_TO_WRITE = {
    "integer": "Write a whole number.",
    "number": "Write a number.",
    "words": "Write words, quoted as in a shell.",
    "pairs": "Write NAME=value words, quoted as in a shell.",
    "lines": "Ctrl+J starts a new line.",
    "boolean": "Space turns it on or off.",
    "choice": "← and → choose.",
}


def _alternatives(schema: Schema, root: Schema) -> list[Schema]:
    """Returns what a schema allows, without the references and the null around an optional argument."""
    if "$ref" in schema:
        return _alternatives(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {}), root)
    kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
    if isinstance(schema.get("type"), list):
        kinds = [{**schema, "type": name} for name in schema["type"] if name != "null"]
    return [found for kind in kinds for found in _alternatives(kind, root)] or [schema]


class Field:
    """One argument: the text that is typed for it, and the value that this stands for."""

    def __init__(self, path: FieldPath, declared: Schema, root: Schema, value: object) -> None:
        schema, *others = _alternatives(declared, root)
        self.path = path
        self.name = ".".join(map(str, path))
        self.required = len(path) == 1 and path[0] in root.get("required", ())
        self.is_secret = path[-1] in _SECRETS
        self.choices = [str(choice) for choice in schema.get("enum", ()) if choice is not None]
        kind = str(schema.get("type", "string"))
        self.kind: str = "choice" if self.choices else {"array": "words", "object": "pairs"}.get(kind, kind)
        if self.kind == "string" and (path[-1] in _SEVERAL_LINES or "\n" in str(value)):
            self.kind = "lines"
        self._takes_pairs = self.kind == "pairs" or any(other.get("type") == "object" for other in others)
        self.description: str = declared.get("description") or schema.get("description") or ""
        self.default = _write(declared.get("default"))
        self.text = _write(value)
        self._given = value, self.text

    @property
    def label(self) -> str:
        """Its name within its section."""
        inner = self.path[2:] if len(self.path) > 1 and isinstance(self.path[1], int) else self.path[1:]
        return ".".join(map(str, inner or self.path))

    @property
    def help(self) -> str:
        description = f"{self.description.rstrip('.')}." if self.description else ""
        return " ".join(filter(None, (description, _HOW_TO_WRITE.get(self.kind))))

    @property
    def is_given(self) -> bool:
        return bool(self.text) or self._given in (("", ""), ([], ""), ({}, ""))

    def value(self) -> object:
        """Returns what was typed, or raises ValueError when that is not what the schema asks for."""
        if self.text == self._given[1]:
            # As text, the file rate=5.cfg could not be told from a name and a value.
            return self._given[0]
        if self.kind in ("words", "pairs"):
            words = shlex.split(self.text)
            are_pairs = self.kind == "pairs" or (self._takes_pairs and all("=" in word for word in words))
            return dict(word.split("=", 1) for word in words) if are_pairs else words
        if self.kind == "integer":
            return int(self.text)
        if self.kind == "number":
            if not math.isfinite(number := float(self.text)):
                raise ValueError(self.text)
            return int(number) if number.is_integer() else number
        return self.text == "true" if self.kind == "boolean" else self.text


def _write(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, Mapping):
        return shlex.join(f"{key}={item}" for key, item in value.items())
    return shlex.join(map(str, value)) if isinstance(value, (list, tuple)) else json.dumps(value)


def fields_of(root: Schema, values: Mapping[str, Any]) -> list[Field]:
    """Returns a field for every plain value. A list of objects gets them for as many as it may hold."""
    return list(_fields_under((), root, root, values))


def _fields_under(path: FieldPath, declared: Schema, root: Schema, value: Any) -> Iterator[Field]:
    schema = _alternatives(declared, root)[0]
    item = _alternatives(schema.get("items", {}), root)[0]
    if "properties" in schema:
        for name, member in schema["properties"].items():
            yield from _fields_under((*path, name), member, root, (value or {}).get(name))
    elif "properties" in item:
        given = dict(enumerate(value or ()))
        for at in range(schema.get("maxItems", len(given) + 1)):
            yield from _fields_under((*path, at), item, root, given.get(at))
    elif path:
        yield Field(path, declared, root, value)


class Unreadable(ValueError):
    def __init__(self, field: Field, problem: str) -> None:
        super().__init__(f"{field.name} {problem}. {field.help}")
        self.field = field


def arguments_of(fields: Iterable[Field]) -> Json:
    """Returns the arguments that were typed. An empty field is left out, so that its default holds."""
    tree: dict[Any, Any] = {}
    for field in fields:
        if field.required and not field.text:
            raise Unreadable(field, "is needed")
        if field.is_given:
            branch = tree
            for step in field.path[:-1]:
                branch = branch.setdefault(step, {})
            try:
                branch[field.path[-1]] = field.value()
            except ValueError as error:
                problem = "has a quote that is not closed" if "quotation" in str(error) else "cannot be read"
                raise Unreadable(field, problem) from error
    return {name: _with_lists(value) for name, value in tree.items()}


def _with_lists(value: object) -> object:
    is_numbered = isinstance(value, dict) and value and all(isinstance(key, int) for key in value)
    return list(value.values()) if is_numbered and isinstance(value, dict) else value
