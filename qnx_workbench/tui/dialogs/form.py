"""A form made from an operation's input schema."""

import json
import math
import shlex
from collections.abc import Collection, Mapping
from typing import Any

from qnx_workbench.model.wire import Json
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.dialogs.editor import LineEditor
from qnx_workbench.tui.kit.lines import Line, Span, cell, fit, paragraph, restyle

_SECRETS = ("password", "passphrase")
_HOW_TO_WRITE = {
    "integer": "a whole number",
    "number": "a number",
    "words": "words, quoted as in a shell",
    "pairs": "NAME=value words, quoted as in a shell",
    "json": "JSON",
}


def _concrete(schema: Mapping[str, Any], root: Mapping[str, Any]) -> Mapping[str, Any]:
    """Returns a schema without the references and the null that surround an optional argument."""
    if "$ref" in schema:
        return _concrete(root.get("$defs", {}).get(schema["$ref"].rpartition("/")[2], {}), root)
    kinds = [kind for kind in schema.get("anyOf", ()) if kind.get("type") != "null"]
    if isinstance(schema.get("type"), list):
        kinds = [{**schema, "type": name} for name in schema["type"] if name != "null"]
    return _concrete(kinds[0], root) if kinds else schema


def _kind_of(schema: Mapping[str, Any]) -> str:
    kind = schema.get("type", "string")
    if kind == "array":
        return "words" if schema.get("items", {}).get("type") == "string" else "json"
    if kind == "object":
        values = schema.get("additionalProperties")
        return "pairs" if isinstance(values, Mapping) and values.get("type") == "string" else "json"
    return str(kind)


class FormField:
    """One argument of a form: its editor, and the value that its text stands for."""

    def __init__(self, name: str, root: Mapping[str, Any], value: object) -> None:
        declared = root["properties"][name]
        schema = _concrete(declared, root)
        self.name = name
        self.required = name in root.get("required", ())
        self.kind = _kind_of(schema)
        choices = [True, False] if self.kind == "boolean" else schema.get("enum", ())
        self.choices = [self._write(choice) for choice in choices if choice is not None]
        how = _HOW_TO_WRITE.get(self.kind, "")
        members = _concrete(schema.get("items", schema), root).get("properties")
        if self.kind == "json" and members:
            how += f" {'list of objects' if 'items' in schema else 'object'} with {', '.join(members)}"
        self.description: str = declared.get("description") or schema.get("description") or ""
        self._how = "← and → choose." if self.choices else how and f"Write {how}."
        self._placeholder = self._write(declared.get("default"))
        self._set(self._write(value))

    @property
    def help(self) -> str:
        return " ".join(filter(None, (self.description, self._how)))

    def _set(self, text: str) -> None:
        self.editor = LineEditor(text, secret=self.name in _SECRETS, placeholder=self._placeholder)

    def _write(self, value: Any) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        if self.kind in ("words", "pairs"):
            return shlex.join(
                value if self.kind == "words" else (f"{key}={item}" for key, item in value.items())
            )
        return json.dumps(value, ensure_ascii=False)

    def press(self, key: str) -> None:
        if not self.choices:
            self.editor.press(key)
        elif key in ("left", "right", "space"):
            now = self.editor.text or self._placeholder
            at = self.choices.index(now) if now in self.choices else -1
            self._set(self.choices[(at + (-1 if key == "left" else 1)) % len(self.choices)])
        elif key in ("backspace", "delete"):
            self._set("")
        elif chosen := next((text for text in self.choices if text.lower().startswith(key)), None):
            self._set(chosen)

    def draw(self, width: int, focused: bool) -> Line:
        if not (self.choices and focused):
            return self.editor.draw(width, focused=focused)
        now = self.editor.text or self._placeholder
        if sum(len(text) + 2 for text in self.choices) > width:
            return [Span(f"« {now or 'choose'} »", "bold")]
        return [
            Span(f"[{choice}]", "accent bold") if choice == now else Span(f" {choice} ", "muted")
            for choice in self.choices
        ]

    def value(self) -> object:
        """Returns what was typed, or raises ValueError when that is not what the schema asks for."""
        text = self.editor.text
        if self.kind == "string":
            return text
        if self.kind == "words":
            return shlex.split(text)
        if self.kind == "pairs":
            return dict(word.split("=", 1) for word in shlex.split(text))
        value = json.loads(text)
        if self.kind in ("integer", "number") and not (type(value) in (int, float) and math.isfinite(value)):
            raise ValueError(text)
        return value


class Form(Dialog[Json]):
    """Asks for an operation's arguments. Fields left empty are left out, so that the defaults hold."""

    width = 88
    hints = (("enter", "Go"), ("tab", "Next field"), ("escape", "Cancel"))

    def __init__(
        self,
        title: str,
        schema: Mapping[str, Any],
        values: Mapping[str, object],
        *,
        about: str = "",
        problem: str = "",
        hidden: Collection[str] = (),
    ) -> None:
        super().__init__(title)
        names = (name for name in schema.get("properties", {}) if name not in hidden)
        self._fields = [FormField(name, schema, values.get(name)) for name in names]
        self._about = about
        self._problem = problem
        self._cursor = next(
            (index for index, field in enumerate(self._fields) if field.required and not field.editor.text), 0
        )
        self._top = 0
        self._first_row = 0

    def explain(self, explanations: Mapping[str, str]) -> None:
        """Adds help for people, where a schema that is kept short for agents has none."""
        for field in self._fields:
            field.description = explanations.get(field.name, field.description)

    def go_to(self, name: str) -> None:
        self._cursor = next(
            (index for index, field in enumerate(self._fields) if field.name == name), self._cursor
        )

    def draw(self, width: int, height: int) -> list[Line]:
        head = [*paragraph(self._about, width, "muted")[: height // 5], []] if self._about else []
        if not self._fields:
            return [*head, *paragraph(self._problem or "It takes no arguments.", width)]
        if self._problem:
            # A problem ends with the next step, so it takes room from the fields before it is cut.
            note = paragraph(self._problem, width, "error")[: max(3, height // 2)]
        else:
            note = paragraph(self._fields[self._cursor].help, width, "info")[:3]
        foot: list[Line] = [[], *note, *([] for _ in range(3 - len(note)))]
        room = max(1, height - len(head) - len(foot))
        self._first_row = len(head)
        self._top = min(max(self._top, self._cursor - room + 1), self._cursor)
        column = max(len(field.name) for field in self._fields) + 2
        rows = [
            self._row(index, column, width)
            for index in range(len(self._fields))[self._top : self._top + room]
        ]
        if (below := len(self._fields) - self._top - room) > 0:
            foot[0] = [Span(f"  ↓ {below} more", "muted")]
        return [*head, *rows, *foot]

    def _row(self, index: int, column: int, width: int) -> Line:
        field, current = self._fields[index], index == self._cursor
        label = cell(field.name + ("*" if field.required else ""), column, "bold" if current else "muted")
        room = width - column - 3
        entry = restyle(fit(field.draw(room, current), room), "selection" if current else "bar")
        return [Span("> " if current else "  ", "accent"), label, *entry]

    def press(self, key: str) -> None:
        steps = {"down": 1, "tab": 1, "up": -1, "shift+tab": -1}
        if key == "enter":
            self._submit()
        elif self._fields and key in steps:
            self._cursor, self._problem = (self._cursor + steps[key]) % len(self._fields), ""
        elif self._fields:
            self._problem = ""
            self._fields[self._cursor].press(key)

    def _submit(self) -> None:
        arguments: Json = {}
        for index, field in enumerate(self._fields):
            if field.required and not field.editor.text:
                self._cursor, self._problem = index, f"{field.name} is needed. {field.help}"
                return
            try:
                if field.editor.text:
                    arguments[field.name] = field.value()
            except (ValueError, OverflowError, RecursionError):
                self._cursor, self._problem = index, f"{field.name} cannot be read. {field.help}"
                return
        self.finish(arguments)

    def click(self, row: int) -> None:
        if row >= self._first_row and (index := self._top + row - self._first_row) < len(self._fields):
            self._cursor = index
