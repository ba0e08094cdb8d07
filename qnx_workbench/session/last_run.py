"""Remembers the arguments of the person's latest run, also for a later workbench."""

import asyncio
import logging
from dataclasses import replace
from pathlib import Path

from qnx_workbench.host.stored import StoredFormat
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.builds import LastRun
from qnx_workbench.model.wire import Json, from_wire, to_wire
from qnx_workbench.session.calls.operation import Call
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.session.secrets.withholding import without_secrets

log = logging.getLogger(__name__)

MAX_CALLS = 100
LAST_RUN_NAME = "last-run.json"
_FORMAT = StoredFormat(1, lambda fields: from_wire(LastRun, fields))


class LastRunKeeper:
    """Holds the arguments whole in memory, and without their secrets on disk."""

    def __init__(self, folder: Path, secrets: Secrets) -> None:
        self.of_calls: dict[int, Json] = {}
        """Those of anybody's latest runs, so that the person can run one again."""
        self._path = folder / LAST_RUN_NAME
        self._secrets = secrets
        self._last: LastRun | None = None
        self._saving = asyncio.Lock()

    async def remember(self, call: Call, given: Arguments, *, background: bool = False) -> None:
        """Keeps the arguments of a call. Only the person's count as the last run."""
        arguments = self.of_calls[call.id] = given.model_dump(mode="json", exclude_unset=True)
        if len(self.of_calls) > MAX_CALLS:
            del self.of_calls[next(iter(self.of_calls))]
        if call.actor.role == "person":
            last = self._last = LastRun(arguments=arguments, background=background or None)
            async with self._saving:
                await in_thread_to_the_end(lambda: self._save(last))

    async def recall(self) -> LastRun:
        return self._last or await asyncio.to_thread(_FORMAT.load, self._path) or LastRun(arguments=None)

    def _save(self, last: LastRun) -> None:
        kept, withheld = without_secrets(dict(last.arguments or {}), self._secrets)
        try:
            _FORMAT.save(self._path, to_wire(replace(last, arguments=kept, withheld=withheld)))
        except OSError as error:
            # A full disk must not stop the run.
            log.warning("Cannot write %s: %s", self._path, error.strerror)
