"""Themes: data files that give a colour to each role."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import textual.theme
from textual.color import Color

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
# The Textual variables that each role sets. Styles and the stylesheet name the first of each.
_VARIABLES = {
    "background": "background",
    "bar": "panel surface footer-background",
    "selection": "selection block-cursor-background block-cursor-blurred-background",
    "border": "rule border-blurred scrollbar",
    "text": "foreground text block-cursor-foreground block-cursor-blurred-foreground",
    "muted": "muted text-muted text-disabled scrollbar-hover",
    "accent": "accent primary border footer-key-foreground scrollbar-active",
    "ok": "success",
    "warning": "warning",
    "error": "error",
    "info": "info",
    "special": "special",
}


@dataclass(frozen=True)
class Theme:
    name: str
    colours: Mapping[str, str]

    def for_textual(self) -> textual.theme.Theme:
        colours = self.colours
        variables = {name: colours[role] for role, names in _VARIABLES.items() for name in names.split()}
        tracks = ("scrollbar-background", "scrollbar-background-hover", "scrollbar-background-active")
        variables |= dict.fromkeys(tracks, colours["background"]) | {"block-cursor-text-style": "none"}
        return textual.theme.Theme(
            self.name,
            primary=colours["accent"],
            foreground=colours["text"],
            background=colours["background"],
            dark=Color.parse(colours["background"]).brightness < 0.5,
            variables=variables,
        )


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
