"""The arguments that name a device and its faults, for the `faults` tool and the run tools."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from qnx_workbench.faults.scenario import ScenarioCheck, read_scenario, require_valid
from qnx_workbench.faults.shims import MAX_SHIMS_ON_A_TARGET
from qnx_workbench.faults.traces import read_records
from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.faults import FaultRequest
from qnx_workbench.model.state import SessionState
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.operations.cards import Facts
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.session.calls.operation import Call
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets.registry import Registry


def _check_device_path(path: str) -> str:
    if not re.fullmatch(r"/[^\0]{0,1021}[^/\0]", path):
        raise ValueError("must be a device's absolute path, such as /dev/ser1")
    return path


def _check_path_of_run(path: str) -> str:
    if path.startswith("/"):
        return _check_device_path(path)
    if "\0" in path or len(path) > 255 or {"", ".", ".."} & set(path.removeprefix("./").split("/")):
        raise ValueError("must be an absolute path, such as /dev/ser1, or one below the working directory")
    return path.removeprefix("./")


DevicePath = Annotated[str, AfterValidator(_check_device_path)]
PathOfRun = Annotated[str, AfterValidator(_check_path_of_run)]


class FaultArguments(Arguments):
    path: PathOfRun
    scenario: str | None = Field(None, description="Rules (see the faults tool) or a file of them")
    replay: str | None = Field(None, description="A trace to serve in place of the driver")
    then_driver: bool = Field(default=False, description="After the replay")


def require_distinct(paths: Sequence[str], field: str) -> None:
    if not 0 < len(paths) <= MAX_SHIMS_ON_A_TARGET or len(set(paths)) < len(paths):
        hint = "Give each path once, with all its rules in one scenario."
        raise invalid_argument(field, f"must name from 1 to {MAX_SHIMS_ON_A_TARGET} different paths", hint)


@dataclass(frozen=True)
class FaultResolver:
    """Reads scenarios and finds traces, as far as the caller may see them."""

    host: Host
    targets: Registry
    gate: Gate
    state: SessionState

    def resolve(
        self, call: Call, arguments: FaultArguments, target: str, cwd: str | None = None
    ) -> FaultRequest:
        self.confine_device(call, target, arguments.path, cwd)
        if arguments.then_driver and not arguments.replay:
            raise invalid_argument("then_driver", "needs a trace to go on from", "Give `replay` too.")
        text, file = self.read_rules(call, arguments.scenario or "")
        self.check(text, file.name if file else "The scenario", target)
        replay = self.find_trace(call, arguments.replay, "replay") if arguments.replay else None
        if replay:
            next(read_records(replay))
        return FaultRequest(
            path=arguments.path,
            scenario=text,
            scenario_file=file,
            replay=replay,
            past_trace="driver" if arguments.then_driver else "fail",
        )

    def check(self, text: str, source: str, target: str | None) -> ScenarioCheck:
        """Raises for rules that are not valid, on `target` if one is named."""
        enoent_passes = SYSTEMS[self.targets.record(target).os].enoent_passes if target else None
        return require_valid(text, source, enoent_passes=enoent_passes)

    def read_rules(self, call: Call, scenario: str) -> tuple[str, Path | None]:
        """Returns the rules and their file, if any. Text with no space in it is taken for a file's name."""
        if not scenario.strip() or "\n" in scenario or re.match(r"\s*(on\s|seed\s|#)", scenario):
            return scenario, None
        if call.by_agent:
            self.gate.refuse_reading_files()
        if " " in scenario and (len(scenario) > 255 or not (self.host.workspace.root / scenario).is_file()):
            return scenario, None
        path = self.host.workspace.resolve(scenario, "scenario")
        return read_scenario(path), path

    def find_trace(self, call: Call, trace: str, field: str) -> Path:
        """Returns the path of a trace that this workbench recorded, or of a file in the workspace."""
        if call.by_agent:
            self.gate.refuse_reading_files()
        if "\0" not in trace and Path(trace).is_absolute():
            real = Path(trace).resolve()
            if real.is_relative_to((self.host.locations.session / "traces").resolve()):
                for shim in self.state.shims.values():
                    if call.by_agent and shim.id == real.parent.name:
                        self.gate.refuse_hidden(shim.target)
                return real
        return self.host.workspace.resolve(trace, field)

    def confine_device(self, call: Call, target: str | None, path: str, cwd: str | None) -> None:
        """Refuses an agent on `local` the user's ordinary files, since a trace shows all that is read.

        With no `cwd`, a relative path is in a folder that is made for the run.
        """
        if call.by_agent and target == LOCAL and (cwd or os.path.isabs(path)):
            real = Path(os.path.realpath(os.path.join(cwd or "/", path)))
            if real.is_file() and not real.is_relative_to("/sys"):
                self.host.workspace.resolve(str(real), "path")


def describe_faults(request: FaultRequest) -> Facts:
    """Returns the rows of a card."""
    rows = {
        "Device": request.path,
        "Faults": request.scenario.strip() or "none; requests are recorded",
        "Reloaded on save": request.scenario_file,
        "Replay": request.replay,
        "Afterwards": request.past_trace == "driver" and "the real driver takes over",
    }
    return tuple((label, str(text)) for label, text in rows.items() if text)
