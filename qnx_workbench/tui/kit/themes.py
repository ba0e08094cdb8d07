"""Themes: data files that give a colour to each role."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.style import Style

from qnx_workbench.host.locations import shipped
from qnx_workbench.host.toml_files import line_of, read_toml
from qnx_workbench.model.errors import WorkbenchError

THEME_VERSION = 1
DEFAULT_THEME = "dark"
MAX_THEME_BYTES = 64 * 1024
ROLES = (
    "background", "bar", "selection", "border", "text", "muted",
    "accent", "ok", "warning", "error", "info", "special",
)  # fmt: skip
_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_ATTRIBUTES = ("bold", "italic", "underline")


@dataclass(frozen=True)
class Theme:
    name: str
    colours: Mapping[str, str]


def theme_files(user_folder: Path) -> dict[str, Path]:
    """Returns the themes by name. A user's file replaces a shipped one of the same name."""
    folders = (shipped("themes"), user_folder)
    return {path.stem: path for folder in folders for path in sorted(folder.glob("*.toml"))}


def load_theme(name: str, user_folder: Path) -> Theme:
    files = theme_files(user_folder)
    if name not in files:
        hint = f"The themes are {', '.join(files)}. Add your own in {user_folder}."
        raise WorkbenchError("config_error", f"There is no theme called {name}.", hint)
    return read_theme(files[name])


def default_theme() -> Theme:
    return read_theme(shipped("themes") / f"{DEFAULT_THEME}.toml")


def read_theme(path: Path) -> Theme:
    if not path.is_file() or path.stat().st_size > MAX_THEME_BYTES:
        hint = "A theme is a file of at most 64 KiB."
        raise WorkbenchError("config_error", f"{path} is not a theme.", hint)
    data, text = read_toml(path)

    def refuse(key: str, problem: str, hint: str) -> WorkbenchError:
        return WorkbenchError("config_error", f"{path}, line {line_of(key, text)}: {problem}", hint)

    if data.get("version") != THEME_VERSION:
        hint = f"Write version = {THEME_VERSION}, or upgrade qnx-workbench."
        raise refuse("version", "the theme's version is missing or unknown.", hint)
    for key in data.keys() - {"version", "base", "colours"}:
        raise refuse(key, f"unknown key {key}.", "The keys are version, base and [colours].")
    colours = data.get("colours", {})
    if not isinstance(colours, dict):
        raise refuse("colours", "colours is not a table.", 'Write [colours], then accent = "#61afef".')
    for role, colour in colours.items():
        if role not in ROLES:
            raise refuse(role, f"unknown role {role}.", f"The roles are {', '.join(ROLES)}.")
        if not (isinstance(colour, str) and _COLOUR.fullmatch(colour)):
            raise refuse(role, f"{role} cannot be {colour!r}.", f'Write {role} = "#rrggbb".')
    if len(colours) < len(ROLES):
        bases = {file.stem: file for file in shipped("themes").glob("*.toml")}
        base = str(data.get("base", DEFAULT_THEME))
        if base not in bases:
            raise refuse("base", f"there is no base {base}.", f"The bases are {', '.join(sorted(bases))}.")
        colours = {**read_theme(bases[base]).colours, **colours}
    return Theme(path.stem, colours)


class Styles:
    """Turns a span's style into a terminal's. Without colour, bold and reverse carry the emphasis."""

    def __init__(self, theme: Theme, *, colour: bool) -> None:
        self.theme = theme
        self._colour = colour
        self._made: dict[str, Style] = {}

    def use(self, theme: Theme) -> None:
        self.theme = theme
        self._made.clear()

    def style(self, names: str) -> Style:
        if names not in self._made:
            self._made[names] = self._make(names.split())
        return self._made[names]

    def _make(self, names: list[str]) -> Style:
        bold, italic, underline = (name in names for name in _ATTRIBUTES)
        inverted = "badge" in names or "match" in names
        if not self._colour:
            reverse = inverted or "selection" in names
            return Style(bold=bold, italic=italic, underline=underline, reverse=reverse)
        colours = self.theme.colours
        ink, paper = colours["warning" if "match" in names else "text"], colours["background"]
        for name in names:
            if name in ("bar", "selection"):
                paper = colours[name]
            elif name in colours:
                ink = colours[name]
        if inverted:
            ink, paper = colours["background"], ink
        return Style(color=ink, bgcolor=paper, bold=bold or inverted, italic=italic, underline=underline)
