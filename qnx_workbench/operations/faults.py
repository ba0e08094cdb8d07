"""The `faults` tool."""

import asyncio
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import Field

from qnx_workbench.faults.report import report_trace
from qnx_workbench.faults.scenario import check_scenario
from qnx_workbench.faults.shim import Shim, quote
from qnx_workbench.faults.shims import Shims
from qnx_workbench.host.context import Host
from qnx_workbench.host.digests import ApprovedFiles, copy_approved
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.faults import FaultRequest, ScenarioProblem, ShimPath, ShimStatus, TraceReport
from qnx_workbench.model.text import counted
from qnx_workbench.operations.cards import approve_files, inputs_of
from qnx_workbench.operations.fault_arguments import (
    DevicePath,
    FaultArguments,
    FaultResolver,
    describe_faults,
)
from qnx_workbench.session.calls.operation import Call, OnTarget, Planned, TargetName, operation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.runs.faults import service_rules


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


def _describe(shim: ShimStatus) -> str:
    state = "stopped" if not shim.running else "paused" if shim.paused else "running"
    counts = (
        counted(len(shim.rules), "rule"),
        counted(shim.requests, "request"),
        counted(shim.injected, "fault"),
    )
    return f"{shim.path} on {shim.target} is {state}: {', '.join(counts)}."


def _warnings(shim: ShimStatus) -> tuple[ScenarioProblem, ...] | None:
    """Returns the warnings about the rules that the shim holds, under their own line numbers."""
    by_line = {rule.line: rule.text for rule in shim.rules}
    text = "\n".join(by_line.get(line, "") for line in range(1, max(by_line, default=0) + 1))
    return check_scenario(text, enoent_passes=False).problems or None


@dataclass(frozen=True)
class FaultsAction:
    """A checked call of `faults`. `request` is for start, and `rules` for add."""

    arguments: FaultsArguments
    request: FaultRequest | None = None
    rules: str = ""
    approved: ApprovedFiles | None = None


@dataclass(frozen=True)
class FaultTools:
    """The tools that put shims in front of devices, and read their traces."""

    host: Host
    targets: Registry
    shims: Shims
    gate: Gate
    resolver: FaultResolver

    async def plan(self, call: Call, arguments: FaultsArguments) -> Planned[FaultsAction]:
        action, resolved = arguments.action, FaultsAction(arguments)
        if arguments.target:
            self.targets.record(arguments.target)  # It raises for an unknown target.
        if action in ("status", "lint", "report"):
            return Plan(summary=f"Faults: {action}", risk="read"), resolved
        target = arguments.required("target")
        if action == "start":
            path = arguments.required("path")
            given = FaultArguments(path=path, scenario=arguments.scenario, replay=arguments.trace)
            request = self.resolver.resolve(call, given, target)
            service_rules([request], ())
            approved = await approve_files(call, [request.replay] if request.replay else [])
            facts, resolved = describe_faults(request), FaultsAction(arguments, request, approved=approved)
        else:
            scenario = arguments.required("scenario") if action == "add" else ""
            rules, _ = self.resolver.read_rules(call, scenario)
            self.resolver.check(rules, "The rule", target)
            path = self.shims.find(target, arguments.path).status.path
            facts = (("Device", path), *([("Faults", rules.strip())] if action == "add" else []))
            resolved = FaultsAction(arguments.model_copy(update={"path": path}), rules=rules)
        return Plan(
            summary=f"{'Add to' if action == 'add' else action.capitalize()} faults on {path} of {target}",
            risk="change",
            facts=(("Target", self.targets.address(target)), *facts),
            inputs=inputs_of(self.host.workspace, resolved.approved),
        ), resolved

    @operation("faults", "Device faults", "destructive", plan=plan)
    async def execute(self, call: Call, resolved: FaultsAction) -> FaultsAnswer:
        """Make a device path fail, for programs started afterwards. One rule a line: on
        open|read|write|devctl|stat|fsync|close|poll|any [nth= after= every= count= chance= cmd= pid=] do
        errno NAME|delay MS|short N|eof|corrupt|replace "TEXT"|hangup|kill|freeze|restart SERVICE.
        """
        arguments, action = resolved.arguments, resolved.arguments.action
        if action == "lint":
            return self._lint(call, arguments)
        if action == "status":
            return await self._status(call, arguments)
        if action == "report":
            trace = self.resolver.find_trace(call, arguments.required("trace"), "trace")
            report = await asyncio.to_thread(report_trace, trace)
            return FaultsAnswer(summary=report.summary, report=report)
        target = arguments.required("target")
        if resolved.request:
            shim = await self._start(target, resolved.request, resolved.approved)
        else:
            shim = self.shims.find(target, arguments.path)
            command = f"add {quote(resolved.rules)}" if action == "add" else action
            await (shim.stop() if action == "stop" else shim.command(command))
        problems = _warnings(shim.status) if action in ("start", "add") else None
        return FaultsAnswer(summary=_describe(shim.status), shims=(shim.status,), problems=problems)

    async def plan_shim_path(self, call: Call, arguments: OnTarget) -> Planned[OnTarget]:
        return Plan(summary=f"Put the shim on {arguments.target}", risk="change"), arguments

    @operation(
        "shim_path", "Install the shim", "additive", plan=plan_shim_path, idempotent=True, for_agents=False
    )
    async def shim_path(self, call: Call, arguments: OnTarget) -> ShimPath:
        """Put the shim on a target, for use by hand, and give its path there."""
        async with self.targets.using(arguments.target, "faults") as target:
            return ShimPath(await target.native("shim"))

    async def _start(self, target: str, request: FaultRequest, approved: ApprovedFiles | None) -> Shim:
        with tempfile.TemporaryDirectory() as folder:
            if request.replay and approved:
                copy = Path(folder, request.replay.name)
                await asyncio.to_thread(copy_approved, request.replay, copy, approved)
                request = replace(request, replay=copy)
            return await self.shims.start(target, request)

    def _lint(self, call: Call, arguments: FaultsArguments) -> FaultsAnswer:
        text, file = self.resolver.read_rules(call, arguments.required("scenario"))
        check = self.resolver.check(text, file.name if file else "The scenario", arguments.target)
        summary = f"{counted(len(check.rules), 'rule')}, {counted(len(check.problems), 'warning')}."
        return FaultsAnswer(summary=summary, problems=check.problems)

    async def _status(self, call: Call, arguments: FaultsArguments) -> FaultsAnswer:
        running = self.shims.running(arguments.target)
        asked = [shim for shim in running if arguments.path in (None, shim.status.path)]
        visible = (shim for shim in asked if self.gate.may_see(call.actor, shim.status.target))
        shims = tuple([await shim.command("status") for shim in visible])
        return FaultsAnswer(summary=" ".join(map(_describe, shims)) or "No shim is running.", shims=shims)
