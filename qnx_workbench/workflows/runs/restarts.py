"""Starts a service again, for a rule that restarts it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.live import Run
from qnx_workbench.runs.request import ProgramRequest
from qnx_workbench.runs.staging import Staged
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.runs.worlds import World
from qnx_workbench.workflows.runs.readiness import await_ready, find_other_listeners


class Spare(NamedTuple):
    name: str
    service: ProgramRequest
    staged: Staged


@dataclass
class Restarts:
    """Holds a staged service for each such rule, since a background run's files are gone by then."""

    runs: Supervisor
    spares: list[Spare] = field(default_factory=list)

    async def start(
        self, world: World, complete: Callable[[Staged], Staged], on_started: Callable[[Run], None], name: str
    ) -> Run:
        """Returns once the service is ready. `complete` fills in what its arguments say of other services."""
        if not (spare := next((spare for spare in self.spares if spare.name == name), None)):
            message = f"A rule restarts {name} only once, and only if the run began with that rule."
            raise WorkbenchError("invalid_scenario", message, "Write a rule for each restart.")
        channel = spare.staged.stager.channel
        listeners = await find_other_listeners(channel.target, spare.service)
        on_started(run := await self.runs.start(complete(spare.staged), world.launcher))
        self.spares.remove(spare)
        if problem := await await_ready(channel, world, run, spare.service, listeners):
            raise WorkbenchError("deploy_failed", f"The service {name} {problem}.", "Read its output.")
        return run

    def abandon(self) -> None:
        for spare in self.spares:
            self.runs.abandon(spare.staged.record.run_id)
