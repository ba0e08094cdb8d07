"""Keys. Each widget declares its own as `BINDINGS`, which the footer, help, palette and reference read."""

import difflib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Literal

from textual.binding import Binding, BindingType
from textual.dom import DOMNode
from textual.keys import Keys

Need = Literal["nothing", "control", "host"]
"""`control` acts on the session; `host` reads or writes the host's files. A watcher has neither."""

_NAMES = {"escape": "Esc", "pageup": "PgUp", "pagedown": "PgDn", "up": "↑", "down": "↓"}
_NAMED_KEYS = {key.value for key in Keys}
_NO_KEY = "unbound"


@dataclass(frozen=True)
class Section:
    """A heading of the help and the key reference."""

    title: str
    is_general: bool = False
    """Its keys work in every panel, so no other action may take one of them."""
    shares_with: tuple[str, ...] = ()
    """The titles of the other sections whose keys work at the same time as its own."""

    def key(
        self,
        name: str,
        keys: str,
        label: str,
        about: str,
        needs: Need = "nothing",
        *,
        fixed: bool = False,
        gives_way: bool = False,
        runs: str = "",
    ) -> "Action":
        """Declares the keys of `action_NAME`, or of what it `runs`. A `label` puts it in the footer."""
        return Action(
            _for_textual(keys.split()), runs or name, label, show=bool(label), tooltip=about, id=name,
            name=name, section=self, keys=tuple(keys.split()), needs=needs, fixed=fixed, gives_way=gives_way,
        )  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class Action(Binding):
    """A binding, with what the workbench knows of it besides."""

    name: str
    section: Section
    keys: tuple[str, ...]
    needs: Need
    fixed: bool
    gives_way: bool
    """It loses its key to a user's `[keys]`, as a key must that is new since a release."""


def _for_textual(keys: Iterable[str]) -> str:
    return ",".join("comma" if key == "," else key for key in keys)


EVERYWHERE = Section("Everywhere", is_general=True)
AGENTS = Section("Steering agents", is_general=True)
MOVING = Section("Moving", is_general=True)
LISTS = Section("Lists", is_general=True)
OUTPUT = Section("Output")

MOVES: list[BindingType] = [
    MOVING.key("up", "up k", "", "Up"),
    MOVING.key("down", "down j", "", "Down"),
    MOVING.key("page_up", "pageup ctrl+u", "", "A page up"),
    MOVING.key("page_down", "pagedown ctrl+d", "", "A page down"),
    MOVING.key("top", "g home", "", "To the top"),
    MOVING.key("bottom", "G end", "", "To the end, and follow what arrives"),
]
HOLD = LISTS.key("hold", "space", "Hold", "Hold the view, or release it. Collection goes on")
STOP_HERE = OUTPUT.key(
    "stop_here",
    "S",
    "Stop here",
    "Run again under the debugger, and stop at this frame or failed assertion",
    "control",
    gives_way=True,
)
EDIT = OUTPUT.key(
    "edit", "o", "Editor", "Open $EDITOR at your own line of the diagnostic, frame or output", "host"
)


@cache
def actions_of(*classes: type[DOMNode]) -> dict[str, Action]:
    """Returns the actions that these widgets declare or inherit, by name."""
    declared = (
        binding for cls in classes for base in cls.__mro__ for binding in vars(base).get("BINDINGS", ())
    )
    return {binding.name: binding for binding in declared if isinstance(binding, Action)}


def spell(key: str) -> str:
    """Returns a key's name as a person reads it."""
    return key if len(key) == 1 else _NAMES.get(key, key.title())


def _meet(first: Section, second: Section) -> bool:
    """Whether keys of both can apply at once, so that they must differ."""
    shared = first.title in second.shares_with or second.title in first.shares_with
    return first == second or shared or first.is_general or second.is_general


class Keymap:
    """The keys in force. An override that cannot hold is left out, and explained in `problems`."""

    def __init__(self, actions: Mapping[str, Action], overrides: Mapping[str, str] | None = None) -> None:
        self.actions = actions
        self.problems: list[str] = []
        wanted: dict[str, tuple[str, ...]] = {}
        for name, text in (overrides or {}).items():
            keys = (text,) if len(text) == 1 else tuple(re.findall(r"[^\s,]+", text))
            if problem := self._check(name, keys):
                self.problems.append(problem)
            else:
                wanted[name] = keys
        self._keys = {name: wanted.get(name, action.keys) for name, action in actions.items()}
        for name, action in actions.items():
            if action.gives_way and name not in wanted:
                rivals = (other for other in wanted if _meet(actions[other].section, action.section))
                taken = {key for other in rivals for key in wanted[other]}
                self._keys[name] = tuple(key for key in action.keys if key not in taken)
        while clash := next(filter(None, map(self._clash, wanted)), None):
            name, problem = clash
            self.problems.append(problem)
            self._keys[name] = actions[name].keys
            del wanted[name]

    @property
    def moved(self) -> dict[str, str]:
        """The actions whose keys are not the usual ones, as `App.set_keymap` takes them."""
        changed = (name for name, keys in self._keys.items() if keys != self.actions[name].keys)
        return {name: _for_textual(self._keys[name]) or _NO_KEY for name in changed}

    def first(self, name: str) -> str:
        return next(iter(self.all(name)), "")

    def all(self, name: str) -> list[str]:
        return [spell(key) for key in self._keys[name]]

    def _clash(self, name: str) -> tuple[str, str] | None:
        action = self.actions[name]
        added = set(self._keys[name]) - set(action.keys)
        for other, keys in self._keys.items():
            if (
                other != name
                and not added.isdisjoint(keys)
                and _meet(action.section, self.actions[other].section)
            ):
                advice = f"Choose another, or move {other} too."
                return name, f"[keys] {name}: that key is taken by {other}. {advice}"
        return None

    def _check(self, name: str, keys: tuple[str, ...]) -> str | None:
        if name not in self.actions:
            close = difflib.get_close_matches(name, self.actions, n=1)
            advice = f"Did you mean {close[0]}?" if close else "See docs/keys.md."
            return f"[keys] has no action {name}. {advice}"
        if self.actions[name].fixed:
            return f"[keys] {name} is fixed, and cannot be moved. Remove that line."
        if not keys or any(len(key) > 1 and key not in _NAMED_KEYS for key in keys):
            return f'[keys] {name} names no key. Write a character, or a name such as "f5" or "ctrl+r".'
        return None
