"""The pause and the levels that the person has set. They outlast a restart."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import get_args

from qnx_workbench.host.stored import StoredFormat, UnreadableFile
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Level
from qnx_workbench.model.wire import Json


@dataclass(frozen=True)
class Choice:
    """A level that the person chose for a name, and what they could see as they chose it."""

    level: Level
    machine: str
    """What the name stood for. The level never passes to another machine that takes the name."""
    configured: Level
    """The most that the allow-list gave. Once it gives less, the allow-list wins."""


def _parse(fields: Json) -> tuple[bool, dict[str, Level], dict[str, Choice], list[str]]:
    stored = fields["choices"] if fields["version"] > 1 else {}  # Version 1's levels only ever lower.
    choices = {name: Choice(row["level"], row["machine"], row["configured"]) for name, row in stored.items()}
    if any(len(row) > 3 for row in stored.values()):
        raise ValueError("a choice has an unknown field")
    chosen = (level for choice in choices.values() for level in (choice.level, choice.configured))
    if not {*fields["ceilings"].values(), *chosen} <= set(get_args(Level)):
        raise ValueError("it names an unknown level")
    return (
        bool(fields["paused"]),
        dict(fields["ceilings"]),
        choices,
        list(map(str, fields.get("paused_agents", ()))),
    )


_FORMAT = StoredFormat(2, _parse, strict=True)


@dataclass
class SavedPolicy:
    path: Path
    paused: bool = False
    ceilings: dict[str, Level] = field(default_factory=dict)
    """By machine, so that registering it under another name changes nothing."""
    choices: dict[str, Choice] = field(default_factory=dict)
    """By a target's name, or BUILDS."""
    paused_agents: list[str] = field(default_factory=list)
    """By name, so that connecting again changes nothing."""

    @classmethod
    def load(cls, path: Path) -> "SavedPolicy":
        try:
            return cls(path, *_FORMAT.load(path) or ())
        except UnreadableFile as error:
            hint = "Upgrade qnx-workbench, or delete the file to forget the pause and the levels."
            raise WorkbenchError("config_error", f"Cannot read {path}: {error.strerror}.", hint) from error

    def save(self) -> None:
        choices = {name: asdict(choice) for name, choice in self.choices.items()}
        try:
            pauses = {"paused": self.paused, "paused_agents": self.paused_agents}
            _FORMAT.save(self.path, {**pauses, "ceilings": self.ceilings, "choices": choices})
        except OSError as error:
            message = f"This holds now, but would not outlast a restart: {self.path}: {error.strerror}."
            raise WorkbenchError("internal_error", message, "Free some space, then set it again.") from error
