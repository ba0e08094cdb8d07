"""Hands the files that builds read to their calls' attempts."""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from qnx_workbench.builds.approval import named_by_rules
from qnx_workbench.builds.builder import PlannedBuild
from qnx_workbench.builds.project.files import is_library
from qnx_workbench.builds.project.inputs import Inputs
from qnx_workbench.host.digests import Stamp
from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.session.calls.operation import Call
from qnx_workbench.session.changes.attempts import Attempts
from qnx_workbench.session.changes.store import UNSHOWN, Listing
from qnx_workbench.session.changes.store_file import NotKept


@dataclass(frozen=True)
class BuildRecorder:
    attempts: Attempts
    is_generated: Callable[[str, Stamp], bool]

    def name_of(self, build: PlannedBuild) -> str:
        return self.attempts.store.workspace.root.name if build.name == "." else build.name

    def approved(self, builds: Iterable[PlannedBuild]) -> Iterator[Listing]:
        """Yields the files behind a card. This blocks."""
        for build in builds:
            yield from self._listings(build, build.approved.covered.inputs) if build.approved else ()

    def recording(self, call: Call, build: PlannedBuild) -> PlannedBuild:
        """Returns the same build, which keeps its sources once it has its lock."""
        return replace(build, recording=partial(self._around, call, build))

    @contextlib.asynccontextmanager
    async def _around(self, call: Call, build: PlannedBuild, inputs: Inputs) -> AsyncIterator[None]:
        def was_built(path: str, stamp: Stamp) -> bool:
            return is_library(path) or self.is_generated(path, stamp)

        await self.attempts.add_sources(call, self._listings(build, inputs))
        try:
            yield
        finally:
            with contextlib.suppress(NotKept):
                await in_thread_to_the_end(
                    partial(self.attempts.store.excuse, UNSHOWN + build.name, was_built)
                )

    def _listings(self, build: PlannedBuild, inputs: Inputs) -> Iterator[Listing]:
        workspace = self.attempts.store.workspace
        named = named_by_rules(workspace, build.recipe, inputs)
        hidden = {path: stamp for path, stamp in named.items() if not workspace.allows(Path(path))}
        # A link's real file is listed too, since a restore writes through no link.
        real = {
            real: inputs.stamps[path] for path, real in inputs.real_paths.items() if path in inputs.stamps
        }
        stamps = inputs.stamps | real | {path: named[path] for path in named.keys() - hidden.keys()}
        yield Listing(
            build.name, stamps, folders=list(map(str, inputs.folders)), is_generated=self.is_generated
        )
        yield Listing(UNSHOWN + build.name, inputs.libraries | hidden, is_generated=self.is_generated)
