"""The `faults` tool, and the `faults` argument of the run tools."""

import asyncio
import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from qnx_workbench.faults.report import report_trace
from qnx_workbench.faults.scenario import check_scenario, read_scenario, require_valid
from qnx_workbench.faults.shim import quote
from qnx_workbench.faults.traces import read_records
from qnx_workbench.host.files import sha256_of
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.faults import FaultRequest, ScenarioProblem, ShimStatus, TraceReport
from qnx_workbench.model.targets import LOCAL
from qnx_workbench.model.text import counted
from qnx_workbench.platforms.interposing import INTERPOSING
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName

Facts = tuple[tuple[str, str], ...]


def _check_device_path(path: str) -> str:
    if not re.fullmatch(r"/[^\0]{0,1021}[^/\0]", path):
        raise ValueError("must be a device's absolute path, such as /dev/ser1")
    return path


DevicePath = Annotated[str, AfterValidator(_check_device_path)]


def _read_scenario_argument(call: Call, scenario: str) -> tuple[str, Path | None]:
    """Rules have a space between their words, so text with none names a file, as does a file's name."""
    if not scenario.strip() or "\n" in scenario or re.match(r"\s*(on\s|seed\s|#)", scenario):
        return scenario, None
    if call.by_agent:
        call.session.gate.refuse_reading_files()
    if " " in scenario and (len(scenario) > 255 or not (call.host.workspace.root / scenario).is_file()):
        return scenario, None
    path = call.host.workspace.resolve(scenario, "scenario")
    return read_scenario(path), path


def _find_trace(call: Call, trace: str, field: str) -> Path:
    """One that this workbench recorded, or a file in the workspace."""
    if call.by_agent:
        call.session.gate.refuse_reading_files()
    if "\0" not in trace and Path(trace).is_absolute():
        real = Path(trace).resolve()
        if real.is_relative_to((call.host.locations.session / "traces").resolve()):
            for shim in call.session.timeline.state.shims.values():
                if call.by_agent and shim.id == real.parent.name:
                    call.session.gate.refuse_hidden(shim.target)
            return real
    return call.host.workspace.resolve(trace, field)


def _enoent_passes(call: Call, target: str | None) -> bool | None:
    return INTERPOSING[call.bench.targets.record(target).os].enoent_passes if target else None


def confine_device(call: Call, target: str | None, path: str) -> None:
    """A trace shows all that is read, so on `local` an agent may not cover the user's ordinary files."""
    real = Path(os.path.realpath(path))
    if call.by_agent and target == LOCAL and real.is_file() and not real.is_relative_to("/sys"):
        call.host.workspace.resolve(str(real), "path")


class FaultArguments(Arguments):
    path: DevicePath
    scenario: str | None = Field(None, description="Rules (see the faults tool) or a file of them")
    replay: str | None = Field(None, description="A trace to serve in place of the driver")

    def to_request(self, call: Call, target: str | None = None) -> FaultRequest:
        confine_device(call, target, self.path)
        text, file = _read_scenario_argument(call, self.scenario or "")
        require_valid(text, file.name if file else "The scenario", enoent_passes=_enoent_passes(call, target))
        replay = _find_trace(call, self.replay, "replay") if self.replay else None
        if replay:
            next(read_records(replay))
        return FaultRequest(path=self.path, scenario=text, scenario_file=file, replay=replay)


async def plan_faults(request: FaultRequest) -> tuple[Facts, dict[str, str]]:
    """A plan's facts and inputs."""
    facts = [("Device", request.path), ("Faults", request.scenario.strip() or "none; requests are recorded")]
    inputs = {"scenario": hashlib.sha256(request.scenario.encode(errors="replace")).hexdigest()}
    if request.scenario_file:
        facts.append(("Reloaded on save", str(request.scenario_file)))
    if request.replay:
        facts.append(("Replay", str(request.replay)))
        inputs["replay"] = await asyncio.to_thread(sha256_of, request.replay)
    return tuple(facts), inputs


class FaultsArguments(Arguments):
    action: Literal["start", "stop", "status", "pause", "resume", "clear", "add", "lint", "report"] = Field(
        description="start needs target and path; add and lint, scenario; report, trace"
    )
    target: TargetName | None = None
    path: DevicePath | None = None
    scenario: str | None = Field(None, description="Rules, or a file of them")
    trace: str | None = Field(None, description="To report on, or with start to replay")

    def required(self, field: Literal["target", "path", "scenario", "trace"]) -> str:
        value: str | None = getattr(self, field)
        if not value:
            raise invalid_argument(field, f"is needed for {self.action}", f"Add {field}.")
        return value


@dataclass(frozen=True, kw_only=True)
class FaultsAnswer:
    summary: str
    shims: tuple[ShimStatus, ...] | None = None
    problems: tuple[ScenarioProblem, ...] | None = None
    report: TraceReport | None = None


def _start_request(call: Call, arguments: FaultsArguments) -> FaultRequest:
    faults = FaultArguments(
        path=arguments.required("path"), scenario=arguments.scenario, replay=arguments.trace
    )
    return faults.to_request(call, arguments.required("target"))


def _added_rules(call: Call, arguments: FaultsArguments) -> str:
    text, _ = _read_scenario_argument(call, arguments.required("scenario"))
    require_valid(text, "The rule", enoent_passes=_enoent_passes(call, arguments.target))
    return text


async def _plan(call: Call, arguments: FaultsArguments) -> Plan:
    action = arguments.action
    targets = (call.bench.targets.record(arguments.target).name,) if arguments.target else ()
    if action in ("status", "lint", "report"):
        return Plan(summary=f"Faults: {action}", risk="read", targets=targets)
    target = arguments.required("target")
    facts: Facts
    inputs: dict[str, str] = {}
    if action == "start":
        path = arguments.required("path")
        facts, inputs = await plan_faults(_start_request(call, arguments))
    else:
        added = (("Faults", _added_rules(call, arguments).strip()),) if action == "add" else ()
        path = call.bench.shims.find(target, arguments.path).status.path
        facts = (("Device", path), *added)
    summary = f"{'Add to' if action == 'add' else action.capitalize()} faults on {path} of {target}"
    facts = (("Target", call.bench.targets.address(target)), *facts)
    return Plan(summary=summary, risk="change", targets=targets, facts=facts, inputs=inputs)


def _describe(shim: ShimStatus) -> str:
    state = "stopped" if not shim.running else "paused" if shim.paused else "running"
    counts = (
        counted(len(shim.rules), "rule"),
        counted(shim.requests, "request"),
        counted(shim.injected, "fault"),
    )
    return f"{shim.path} on {shim.target} is {state}: {', '.join(counts)}."


def _lint(call: Call, arguments: FaultsArguments) -> FaultsAnswer:
    text, file = _read_scenario_argument(call, arguments.required("scenario"))
    source = file.name if file else "The scenario"
    check = require_valid(text, source, enoent_passes=_enoent_passes(call, arguments.target))
    summary = f"{counted(len(check.rules), 'rule')}, {counted(len(check.problems), 'warning')}."
    return FaultsAnswer(summary=summary, problems=check.problems)


async def _status(call: Call, arguments: FaultsArguments) -> FaultsAnswer:
    running = call.bench.shims.running(arguments.target)
    asked = [each for each in running if arguments.path in (None, each.status.path)]
    shims = tuple([await each.command("status") for each in asked if call.may_see(each.status.target)])
    return FaultsAnswer(summary=" ".join(map(_describe, shims)) or "No shim is running.", shims=shims)


def _warnings(shim: ShimStatus) -> tuple[ScenarioProblem, ...] | None:
    """About the rules as the shim holds them, under their own line numbers."""
    by_line = {each.line: each.text for each in shim.rules}
    text = "\n".join(by_line.get(line, "") for line in range(1, max(by_line, default=0) + 1))
    return check_scenario(text, enoent_passes=False).problems or None


async def _execute(call: Call, arguments: FaultsArguments) -> FaultsAnswer:
    action = arguments.action
    if action == "lint":
        return _lint(call, arguments)
    if action == "status":
        return await _status(call, arguments)
    if action == "report":
        report = await asyncio.to_thread(
            report_trace, _find_trace(call, arguments.required("trace"), "trace")
        )
        return FaultsAnswer(summary=report.summary, report=report)
    target = arguments.required("target")
    if action == "start":
        shim = await call.bench.shims.start(target, _start_request(call, arguments))
    else:
        shim = call.bench.shims.find(target, arguments.path)
    if action == "stop":
        await shim.stop()
    elif action != "start":
        await shim.command(f"add {quote(_added_rules(call, arguments))}" if action == "add" else action)
    problems = _warnings(shim.status) if action in ("start", "add") else None
    return FaultsAnswer(summary=_describe(shim.status), shims=(shim.status,), problems=problems)


class ShimPathArguments(Arguments):
    target: TargetName


@dataclass(frozen=True)
class ShimPath:
    path: str


async def _plan_shim_path(call: Call, arguments: ShimPathArguments) -> Plan:
    return Plan(summary=f"Put the shim on {arguments.target}", risk="change", targets=(arguments.target,))


async def _shim_path(call: Call, arguments: ShimPathArguments) -> ShimPath:
    async with call.bench.targets.using(arguments.target, "faults") as target:
        return ShimPath(await target.native("shim"))


OPERATIONS = (
    Operation(
        name="faults",
        title="Device faults",
        description=(
            "Make a device path fail, for programs started afterwards. One rule a line: "
            "on open|read|write|devctl|stat|any [nth= after= every= count= chance= cmd= pid=] "
            'do errno NAME|delay MS|short N|eof|corrupt|replace "TEXT".'
        ),
        arguments=FaultsArguments,
        result=FaultsAnswer,
        plan=_plan,
        execute=_execute,
        annotation="destructive",
    ),
    Operation(
        name="shim_path",
        title="Install the shim",
        description="Put the shim on a target, for use by hand, and give its path there.",
        arguments=ShimPathArguments,
        result=ShimPath,
        plan=_plan_shim_path,
        execute=_shim_path,
        annotation="additive",
        idempotent=True,
        for_agents=False,
    ),
)
