"""A form made from an operation's input schema."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Checkbox, Collapsible, Input, Label, Select, Static, TextArea

from qnx_workbench.model.wire import Json
from qnx_workbench.tui.dialogs.dialog import Dialog
from qnx_workbench.tui.dialogs.fields import Field, FieldPath, Schema, Unreadable, arguments_of, fields_of
from qnx_workbench.tui.dialogs.simple import as_remark, remarks
from qnx_workbench.tui.text.content import joined, styled
from qnx_workbench.tui.widgets.entries import Editor, Entry

_MORE: FieldPath = ("more options",)


class Choice(Select[str], inherit_bindings=False):
    """One of a few words, which the arrows or its first letter choose. Space opens the list."""

    BINDINGS: ClassVar = [Binding("space", "show_overlay", show=False)]

    def __init__(self, field: Field) -> None:
        options = [(styled(choice), choice) for choice in field.choices]
        chosen = field.text if field.text in field.choices else Select.NULL
        super().__init__(options, prompt=field.default or "none", value=chosen, compact=True)
        self._field = field

    def on_key(self, event: events.Key) -> None:
        choices, now = self._field.choices, self._field.text or self._field.default
        if self.expanded or event.key == "space":
            return
        if event.key in ("left", "right"):
            at = choices.index(now) if now in choices else -1
            self.value = choices[(at + (1 if event.key == "right" else -1)) % len(choices)]
        elif event.key in ("backspace", "delete"):
            self.clear()
        elif event.is_printable:
            self.value = next((word for word in choices if word.lower().startswith(event.key)), self.value)


class FieldRow(Horizontal):
    """A field's label and its control, which writes what is typed into the field."""

    def __init__(self, field: Field) -> None:
        super().__init__()
        self.field = field
        self.control = _control_for(field)

    def compose(self) -> ComposeResult:
        return [Label(styled(self.field.label + "*" * self.field.required)), self.control]

    def on_input_changed(self, event: Input.Changed) -> None:
        self.field.text = event.value

    def on_text_area_changed(self, event: TextArea.Changed) -> None:
        self.field.text = event.text_area.text

    def on_checkbox_changed(self, event: Checkbox.Changed) -> None:
        self.field.text = "true" if event.value else "false"

    def on_select_changed(self, event: Select.Changed) -> None:
        self.field.text = event.value if isinstance(event.value, str) else ""

    def on_click(self) -> None:
        if not self.has_focus_within:
            self.screen.set_focus(self.control)


class Switch(Checkbox):
    """A checkbox that says its state in a word, since its mark differs only by colour."""

    BUTTON_INNER = "●"

    def watch_value(self) -> None:
        super().watch_value()
        self.label = Content("on" if self.value else "off")


def _control_for(field: Field) -> Widget:
    if field.kind == "boolean":
        is_on = (field.text or field.default) == "true"
        return Switch("on" if is_on else "off", is_on, compact=True)
    if field.kind == "choice":
        return Choice(field)
    if field.kind == "lines":
        return Editor(field.text)
    return Entry(field.text, placeholder=field.default, secret=field.is_secret)


class Fold(Collapsible):
    """Fields that are seldom needed. Their widgets are made when it first opens, which keeps a form quick."""

    def __init__(self, path: FieldPath, fields: Sequence[Field]) -> None:
        super().__init__(title="", collapsed_symbol="▸", expanded_symbol="▾")
        self.path = path
        self.fields = fields
        self._is_filled = False
        self._describe()

    def _describe(self) -> None:
        name, *place = map(str, self.path)
        name = f"{name.removesuffix('s')} {int(place[0]) + 1}" if place else name
        given = (f"{field.label}={field.text}" for field in self.fields if field.text and not field.is_secret)
        summary = styled("  ".join(given) if self.collapsed else "", "$muted not bold")
        self.title = joined([styled(name), summary])  # type: ignore[assignment]

    async def on_collapsible_expanded(self) -> None:
        await self.fill()

    def on_collapsible_collapsed(self) -> None:
        self._describe()

    async def fill(self) -> None:
        self._describe()
        if not self._is_filled:
            self._is_filled = True
            await self.query_one(Collapsible.Contents).mount_all(map(FieldRow, self.fields))


class Form(Dialog[Json]):
    """Asks for an operation's arguments. The fields that `first` leaves out are folded."""

    BINDINGS: ClassVar = [
        Binding("enter", "accept", show=False, priority=True),
        Binding("ctrl+s", "save", show=False, priority=True),
        Binding("down", "app.focus_next", show=False),
        Binding("up", "app.focus_previous", show=False),
        Binding("space", "fold", show=False),
    ]

    def __init__(
        self,
        title: str,
        schema: Schema,
        values: Mapping[str, object],
        *,
        about: str = "",
        problem: str = "",
        hidden: Collection[str] = (),
        first: Sequence[str] = (),
        explanations: Mapping[str, str] | None = None,
        start_at: str = "",
        saves_as: str = "",
    ) -> None:
        """With `saves_as`, Ctrl+S also ends it, and `is_saving` then says so."""
        super().__init__(title)
        self.fields = [field for field in fields_of(schema, values) if field.path[0] not in hidden]
        for field in self.fields:
            unnumbered = ".".join(step for step in field.path[-2:] if isinstance(step, str))
            field.description = (explanations or {}).get(unnumbered, field.description)
        self.is_saving = False
        self.left_at = start_at
        """The name of the field that last had the focus."""
        self._saves_as = saves_as
        saving = [("ctrl+s", f"Save as {saves_as}")] if saves_as else []
        self.hints = (("enter", "Go"), ("tab", "Next field"), *saving, ("escape", "Cancel"))
        self._remarks = remarks(about)
        self._problem = problem
        self._problem_at: Widget | None = None
        self._start_at = start_at
        self._foot = Static(classes="foot")
        plain = {field.name: field for field in self.fields if len(field.path) == 1 or field.name in first}
        shown = [plain.pop(name) for name in first or list(plain) if name in plain]
        self._rows = [FieldRow(field) for field in shown]
        folded = (field for field in self.fields if len(field.path) > 1 and field not in shown)
        nested = groupby(folded, key=_fold_of)
        self._folds = [Fold(path, list(fields)) for path, fields in nested]
        self._folds += [Fold(_MORE, list(plain.values()))] if plain else []

    def body(self) -> Iterable[Widget]:
        self._offer_one_empty_item()
        return [*self._remarks, Fields(*self._rows, *self._folds), self._foot]

    async def begin(self) -> None:
        missing = (field.name for field in self.fields if field.required and not field.text)
        await self._go_to(self._start_at or next(missing, ""))
        self._explain()

    def _offer_one_empty_item(self) -> None:
        """Of a list such as the services, shows the items that are in use and one more."""
        is_offered = True
        for fold in self._folds:
            is_used = not fold.collapsed or any(field.text for field in fold.fields)
            fold.display = is_used or is_offered or len(fold.path) == 1 or fold.path[1] == 0
            is_offered = is_used

    def on_collapsible_expanded(self) -> None:
        self._offer_one_empty_item()

    async def _go_to(self, name: str) -> None:
        """Focuses the field of that name, or else the first one under it."""
        found = (field for field in self.fields if name and f"{field.name}.".startswith(f"{name}."))
        if field := next(found, None):
            if fold := next((fold for fold in self._folds if field in fold.fields), None):
                fold.collapsed = False
                await fold.fill()
            # There are no rows if the application closed while the form was opening.
            self.set_focus(next((row.control for row in self.query(FieldRow) if row.field is field), None))
        await super().begin()
        self._problem_at = self.focused

    def _explain(self) -> None:
        for other in self.query(FieldRow):
            other.set_class(other.control is self.focused, "-current")
        row = next((row for row in self.query(FieldRow) if row.control is self.focused), None)
        usual = "Space opens and closes it." if self.fields else "It takes no arguments."
        if row:
            usual, self.left_at = row.field.help, row.field.name
        self._foot.update(as_remark(self._problem or usual))
        self._foot.set_class(bool(self._problem), "problem")

    def on_descendant_focus(self) -> None:
        # A problem stays for as long as the focus does, since it is about that field.
        if self.focused is not self._problem_at:
            self._problem = ""
        self._explain()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "accept":
            # Enter belongs to an open list, and to the title of a fold.
            is_choosing = any(choice.expanded for choice in self.query(Choice))
            return not is_choosing and not isinstance(self.focused and self.focused.parent, Fold)
        return action != "save" or bool(self._saves_as)

    def action_fold(self) -> None:
        if self.focused and isinstance(fold := self.focused.parent, Fold):
            fold.collapsed = not fold.collapsed

    async def action_accept(self) -> None:
        try:
            self.finish(arguments_of(self.fields))
        except Unreadable as error:
            self.is_saving, self._problem = False, str(error)
            await self._go_to(error.field.name)
            self._explain()

    async def action_save(self) -> None:
        self.is_saving = True
        await self.action_accept()


class Fields(VerticalScroll, can_focus=False, inherit_bindings=False):
    """The rows of a form. It scrolls to the focus, and leaves the arrows to the form."""


def _fold_of(field: Field) -> FieldPath:
    return field.path[:2] if isinstance(field.path[1], int) else field.path[:1]
