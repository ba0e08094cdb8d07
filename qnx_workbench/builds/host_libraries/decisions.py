"""Remembers that a build needs native/neutrino, for as long as the reason stands. It blocks.

Forgetting too soon costs only a plain build and a whole one, so any doubt counts against a decision.
"""

import contextlib
import os
from collections.abc import Iterable, Mapping

from qnx_workbench.builds.host_libraries.mentions import find_definitions, find_uses
from qnx_workbench.builds.host_libraries.signs import Sign
from qnx_workbench.builds.job import Job
from qnx_workbench.builds.project.files import fingerprint, short_digest
from qnx_workbench.host.stored import StoredFormat

KEPT_DECISIONS = 500
_FORMAT = StoredFormat(
    1,
    lambda fields: (
        Sign(fields["word"], as_qnx=fields["as_qnx"]),
        set(fields["uses"]),
        fields["surroundings"],
    ),
)


class Decision:
    """The decision for one request at one site. `request` is the rows of its card."""

    def __init__(self, job: Job, request: Mapping[str, str]) -> None:
        self._inputs, site = job.inputs, job.site
        name = short_digest(
            [str(job.host.workspace.root), dict(request), site.target_name, site.toolchain.cc]
        )
        self._path = job.host.locations.cache / "needs-neutrino" / f"{name}.json"

    def recall(self) -> Sign | None:
        """Returns an earlier build's sign, if it is still in the project and still means the same."""
        if not (stored := _FORMAT.load(self._path)):
            return None
        sign, uses, surroundings = stored
        word = sign.word
        now = {short_digest(use): use.guards for use in find_uses(self._inputs, word)}
        if uses <= now.keys() and surroundings == self._surroundings(word, (now[use] for use in uses)):
            return sign
        self.forget()
        return None

    def remember(self, sign: Sign) -> None:
        uses = find_uses(self._inputs, sign.word)
        surroundings = self._surroundings(sign.word, (use.guards for use in uses))
        fields = {"uses": sorted(map(short_digest, uses)), "surroundings": surroundings}
        _FORMAT.save(self._path, {"word": sign.word, "as_qnx": sign.as_qnx, **fields})
        with contextlib.suppress(FileNotFoundError):  # Another build may be doing the same.
            for old in sorted(self._path.parent.glob("*.json"), key=os.path.getmtime)[:-KEPT_DECISIONS]:
                old.unlink()

    def forget(self) -> None:
        self._path.unlink(missing_ok=True)

    def _surroundings(self, word: str, guards: Iterable[tuple[str, ...]]) -> str:
        """Returns a digest of all that could satisfy or hide the uses of `word` without changing them."""
        inputs = self._inputs
        definitions = find_definitions(inputs, word, (guard for nested in guards for guard in nested))
        rules = [(path, fingerprint(path, inputs.stamps[path])) for path in map(str, inputs.build_files)]
        has_call = word == "pthread_create" and sorted(inputs.null_threads)
        return short_digest([sorted(definitions), sorted(rules), has_call])
