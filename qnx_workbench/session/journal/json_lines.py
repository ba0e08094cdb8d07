"""A past session as JSON Lines."""

import json
from collections.abc import Iterator

from qnx_workbench.model.wire import to_wire
from qnx_workbench.session.journal import codec
from qnx_workbench.session.journal.history import SessionHistory

EXPORT_VERSION = 1


def as_json_lines(history: SessionHistory) -> Iterator[str]:
    header = {"format": "qnx-workbench-session", "version": EXPORT_VERSION, **to_wire(history.session)}
    yield json.dumps(header)
    for past in history.events:
        yield json.dumps({"number": past.number, "at": past.at, **codec.encode(past.event)})
