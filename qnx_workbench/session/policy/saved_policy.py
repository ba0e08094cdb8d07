"""The pause and the levels that the person has set. They outlast a restart."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import get_args

from qnx_workbench.host.files import write_atomically
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.targets import Level

RESTRAINTS_VERSION = 2
"""Version 1 has no `choices`: its levels only ever lower."""


@dataclass(frozen=True)
class Choice:
    """A level that the person chose for a name, and what they could see as they chose it."""

    level: Level
    machine: str
    """What the name stood for. The level never passes to another machine that takes the name."""
    configured: Level
    """The most that the allow-list gave. Once it gives less, that is the later word."""


@dataclass
class SavedPolicy:
    path: Path
    paused: bool = False
    ceilings: dict[str, Level] = field(default_factory=dict)
    """By machine, so that registering it under another name changes nothing."""
    choices: dict[str, Choice] = field(default_factory=dict)
    """By a target's name, or BUILDS."""

    @classmethod
    def load(cls, path: Path) -> "SavedPolicy":
        try:
            data = json.loads(path.read_bytes())
            if data["version"] not in (1, RESTRAINTS_VERSION):
                raise ValueError(f"it has format {data['version']}, from a newer qnx-workbench")
            stored = data["choices"] if data["version"] > 1 else {}
            choices = {name: Choice(**each) for name, each in stored.items()}
            chosen = (level for each in choices.values() for level in (each.level, each.configured))
            if not {*data["ceilings"].values(), *chosen} <= set(get_args(Level)):
                raise ValueError("it names an unknown level")
            return cls(path, bool(data["paused"]), dict(data["ceilings"]), choices)
        except FileNotFoundError:
            return cls(path)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            hint = "Upgrade qnx-workbench, or delete the file to forget the pause and the levels."
            raise WorkbenchError("config_error", f"Cannot read {path}: {error}.", hint) from error

    def save(self) -> None:
        data = {"version": RESTRAINTS_VERSION, "paused": self.paused, "ceilings": self.ceilings}
        data["choices"] = {name: asdict(each) for name, each in self.choices.items()}
        try:
            write_atomically(self.path, json.dumps(data).encode())
        except OSError as error:
            message = f"This holds now, but would not outlast a restart: {self.path}: {error.strerror}."
            raise WorkbenchError("internal_error", message, "Free some space, then set it again.") from error
