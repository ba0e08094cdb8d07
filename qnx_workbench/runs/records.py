"""The host's records of runs: one directory each, with `run.json`, the output and the snapshots."""

import json
import logging
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from qnx_workbench.host.files import discard_tree, write_atomically
from qnx_workbench.model.run_results import Explanation
from qnx_workbench.model.runs import RunRecord
from qnx_workbench.model.wire import from_wire, to_wire

RECORD_VERSION = 1
KEPT_FINISHED = 40
_RECORD, _EXPLANATION = "run.json", "explanation.json"

T = TypeVar("T")
log = logging.getLogger(__name__)


def save_record(record: RunRecord) -> None:
    _save(Path(record.directory, _RECORD), record)


def save_explanation(record: RunRecord, explanation: Explanation) -> None:
    _save(Path(record.directory, _EXPLANATION), explanation)


def load_explanation(record: RunRecord) -> Explanation:
    return _load(Path(record.directory, _EXPLANATION), Explanation) or Explanation()


def load_records(folder: Path) -> list[RunRecord]:
    """Oldest first. One that is damaged, or from a newer version, is passed over and left as it is.

    Each gets the directory that it was found in. In a copied folder, the stored one is the original's.
    """
    loaded = {path.parent: _load(path, RunRecord) for path in folder.glob(f"r-*/{_RECORD}")}
    found = (replace(record, directory=str(directory)) for directory, record in loaded.items() if record)
    return sorted(found, key=lambda record: record.started_at)


def choose_outdated(finished: list[RunRecord]) -> list[RunRecord]:
    """Crashes and background runs are counted apart, so that many quick runs do not push them out."""
    notable = [each for each in finished if each.left_a_core or each.detached]
    ordinary = [each for each in finished if not (each.left_a_core or each.detached)]
    return notable[:-KEPT_FINISHED] + ordinary[:-KEPT_FINISHED]


def delete_directories(directories: list[str]) -> None:
    for directory in directories:
        discard_tree(directory)


def _save(path: Path, value: object) -> None:
    write_atomically(path, json.dumps({"version": RECORD_VERSION, **to_wire(value)}).encode())


def _load(path: Path, kind: type[T]) -> T | None:
    try:
        stored = json.loads(path.read_bytes())
        return from_wire(kind, stored) if stored["version"] <= RECORD_VERSION else None
    except FileNotFoundError:
        return None
    except (OSError, ValueError, LookupError, TypeError):
        log.warning("Cannot read %s", path, exc_info=True)
        return None
