"""The tools that give the last run's arguments, and save arguments as a launch."""

import asyncio
import os
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from qnx_workbench.host.tasks import in_thread_to_the_end
from qnx_workbench.host.workspace import Workspace
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.builds import LastRun, LaunchSaved
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.wire import Json, without
from qnx_workbench.operations.runs.arguments import RunArguments, expand
from qnx_workbench.operations.runs.tools import RunTools
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, Planned, operation
from qnx_workbench.session.calls.schemas import validate_arguments
from qnx_workbench.session.last_run import LastRunKeeper
from qnx_workbench.session.secrets.known import Secrets
from qnx_workbench.session.secrets.withholding import without_secrets
from qnx_workbench.workflows.runs.launch_saving import save_launch
from qnx_workbench.workflows.runs.launches import LAUNCH_FILE, load_launches

_NOT_SAVED = {"target", "launch", "interactive"}


class LastRunArguments(Arguments):
    run_id: str | None = None


class SaveArguments(Arguments):
    name: str = Field(min_length=1, max_length=64)
    arguments: dict[str, Any] = Field(description="Those of deploy_and_run")
    overwrite: bool = False


@dataclass(frozen=True)
class _PlannedLaunch:
    name: str
    launch: Json
    withheld: tuple[str, ...]
    overwrite: bool


@dataclass(frozen=True)
class LaunchTools:
    """The tools that let the person run something again with the same options."""

    workspace: Workspace
    secrets: Secrets
    last: LastRunKeeper
    runs: Supervisor
    _saving: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def plan_last(self, call: Call, given: LastRunArguments) -> Planned[LastRunArguments]:
        return Plan(summary="Recall the last run", risk="read"), given

    @operation(
        "last_run", "Recall the last run", "read_only", plan=plan_last, for_agents=False, in_timeline=False
    )
    async def last_run(self, call: Call, given: LastRunArguments) -> LastRun:
        """The arguments of the person's latest run, or of run_id. A restart drops their secrets."""
        if given.run_id is None:
            return await self.last.recall()
        record = self.runs.record(given.run_id)
        if arguments := self.last.of_calls.get(record.call_id or 0):
            return LastRun(arguments=arguments)
        program = (
            {"binary": record.binary.original} if record.binary else {"remote_binary": record.remote_path}
        )
        return LastRun(
            arguments={"target": record.target, "args": record.args, **program}, withheld=("options",)
        )

    async def plan_save(self, call: Call, given: SaveArguments) -> Planned[_PlannedLaunch]:
        if not given.name.isprintable() or given.name != given.name.strip():
            hint = "Use printable characters, with no blank at either end."
            raise invalid_argument("name", f"{given.name!r} is not a launch's name", hint)
        whole = self._as_launch(given.arguments)
        self.secrets.learn(whole)  # Another launch may have brought some.
        replaced = load_launches(self.workspace).get(given.name)
        launch, withheld = without_secrets(whole, self.secrets, public=replaced)
        try:
            self._as_launch(launch)
        except WorkbenchError as error:
            problem = f"do not run without {', '.join(withheld)}, which may not be saved: it holds a secret"
            raise invalid_argument("arguments", problem, "Pass the secret in `env` alone.") from error
        plan = Plan(summary=f"Save the launch {given.name} in {LAUNCH_FILE}", risk="change")
        return plan, _PlannedLaunch(given.name, launch, withheld, given.overwrite)

    @operation("launch_save", "Save a launch", "destructive", plan=plan_save, for_agents=False)
    async def launch_save(self, call: Call, planned: _PlannedLaunch) -> LaunchSaved:
        """Write deploy_and_run's arguments into qnx-workbench.toml, without the target and any secret."""
        async with self._saving:
            path = await in_thread_to_the_end(
                lambda: save_launch(self.workspace, planned.name, planned.launch, overwrite=planned.overwrite)
            )
        return LaunchSaved(name=planned.name, path=str(path), withheld=planned.withheld)

    def _as_launch(self, given: Json) -> Json:
        """Returns the arguments as a launch holds them, checked as deploy_and_run checks them."""
        saved = without(given, "interactive")
        arguments = validate_arguments(RunTools.run, saved | {"target": LOCAL})
        assert isinstance(arguments, RunArguments)
        launch = expand(self.workspace, arguments).model_dump(
            mode="json", exclude=_NOT_SAVED, exclude_unset=True, exclude_none=True
        )
        for program in (launch, *launch.get("services", ())):
            for key in program.keys() & {"source", "binary"}:
                program[key] = self._relative(program[key], key)
        if isinstance(files := launch.get("files"), dict):
            launch["files"] = {name: self._relative(path, "files") for name, path in files.items()}
        elif files:
            launch["files"] = [self._relative(path, "files") for path in files]
        return dict(sorted(launch.items(), key=lambda item: item[0] not in ("source", "binary")))

    def _relative(self, path: str, key: str) -> str:
        """Returns a path as it holds in every checkout. A binary or a file may be made later."""
        if not self.workspace.resolve(path, key).exists() and key == "source":
            raise invalid_argument(key, f"{path} does not exist", "Name a source file or a project's folder.")
        return self.workspace.shorten(path) if os.path.isabs(path) else path
