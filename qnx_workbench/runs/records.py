"""The host's records of runs: one directory each, with `run.json`, the output and the kept binaries."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.files import discard_tree
from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.model.results.runs import Explanation, RunRecord
from qnx_workbench.model.wire import from_wire, to_wire

KEPT_FINISHED = 40
KEPT_OF_SWEEPS = 2000
"""The quota removes these along with the journal that holds their sweep. This only bounds their number."""
_RECORD, _EXPLANATION = "run.json", "explanation.json"
_RECORDS = StoredFormat(1, lambda fields: from_wire(RunRecord, fields))
_EXPLANATIONS = StoredFormat(1, lambda fields: from_wire(Explanation, fields))


def save_record(record: RunRecord) -> None:
    _RECORDS.save(Path(record.directory, _RECORD), to_wire(record))


def save_explanation(record: RunRecord, explanation: Explanation) -> None:
    _EXPLANATIONS.save(Path(record.directory, _EXPLANATION), to_wire(explanation))


def load_explanation(record: RunRecord) -> Explanation:
    return _EXPLANATIONS.load(Path(record.directory, _EXPLANATION)) or Explanation()


def load_records(folder: Path) -> list[RunRecord]:
    """Loads the records, oldest first. One that is damaged or from a newer version is skipped and left.

    Each gets the directory that it was found in. In a copied folder, the stored one is the original's.
    """
    loaded = {path.parent: _RECORDS.load(path) for path in folder.glob(f"r-*/{_RECORD}")}
    found = (replace(record, directory=str(directory)) for directory, record in loaded.items() if record)
    return sorted(found, key=lambda record: record.started_at)


def choose_outdated(finished: list[RunRecord]) -> list[RunRecord]:
    """Returns the runs to delete. Crashes, background runs, tests and sweeps count apart from the others."""
    kinds = defaultdict[tuple[bool, bool], list[RunRecord]](list)
    for run in finished:
        if not run.in_sweep:
            kinds[run.in_tree, run.left_a_core or run.detached].append(run)
    of_sweeps = [run for run in finished if run.in_sweep][:-KEPT_OF_SWEEPS]
    return [run for runs in kinds.values() for run in runs[:-KEPT_FINISHED]] + of_sweeps


def delete_directories(directories: list[str]) -> None:
    for directory in directories:
        discard_tree(directory)
