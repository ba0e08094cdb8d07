"""The tools that list, probe and remove targets, and run their configured actions."""

import shlex
from dataclasses import dataclass, replace

from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.results.targets import ProbedTarget, UnregisteredTarget, widened
from qnx_workbench.model.targets import ActionResult, ShellCommand, TargetInfo, TargetList
from qnx_workbench.operations.cards import target_row
from qnx_workbench.runs.supervisor import Supervisor
from qnx_workbench.session.calls.operation import Call, NamedTarget, Planned, operation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets import actions
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.targets.registry import Registry
from qnx_workbench.targets.shells import shell_command


def with_level(gate: Gate, info: TargetInfo) -> TargetInfo:
    """Adds the target's level, and makes a probe's findings all be sent."""
    info = replace(info, level=gate.level(info.name))
    return widened(info, ProbedTarget) if info.ssh == "ok" else info


class UnregisterArguments(NamedTarget):
    confirm: str


class ActionArguments(NamedTarget):
    action: str


@dataclass(frozen=True)
class TargetTools:
    """Lists, probes and removes targets, runs their configured actions, and gives the person a shell."""

    host: Host
    targets: Registry
    runs: Supervisor
    gate: Gate

    async def plan_list(self, call: Call, given: Arguments) -> Planned[Arguments]:
        return Plan(summary="List the targets", risk="read"), given

    @operation("target_list", "List the targets", "read_only", plan=plan_list, idempotent=True)
    async def list_targets(self, call: Call, given: Arguments) -> TargetList:
        """List the targets that you may use, without contacting them. `local` is this machine."""
        targets, problems, names = [], [], self.targets.names()
        hidden = {name for name in names if not self.gate.may_see(call.actor, name)}
        for name in [name for name in names if name not in hidden]:
            try:
                targets.append(with_level(self.gate, self.targets.info(name)))
            except WorkbenchError as error:
                problems.append(error.problem)
        return TargetList(
            targets_dir=str(self.host.locations.targets),
            # A glob that spells out a hidden target's name would give it away.
            allowlist=tuple(glob for glob in self.gate.allowlist if glob not in hidden),
            targets=tuple(targets),
            problems=tuple(problems) or None,
        )

    async def plan_status(self, call: Call, given: NamedTarget) -> Planned[NamedTarget]:
        return Plan(summary=f"Probe {given.name}", risk="read"), given

    @operation("target_status", "Probe a target", "read_only", plan=plan_status, idempotent=True)
    async def status(self, call: Call, given: NamedTarget) -> TargetInfo:
        """Probe a target: link, release, memory, dumper. A failed probe is reported in `ssh`."""
        # No lock: this is how one watches a target that is being started.
        return with_level(self.gate, await self.targets.status(given.name))

    async def plan_unregister(self, call: Call, given: UnregisterArguments) -> Planned[TargetRecord]:
        if given.confirm != given.name:
            raise invalid_argument("confirm", "must equal name", f'Pass confirm="{given.name}".')
        record = self.targets.record(given.name)
        if record.kind != "ssh":
            hide = "Set its level to none to hide it from agents."
            hint = "Use target_destroy." if record.kind == "qemu" else hide
            raise WorkbenchError("target_kind_unsupported", f"{record.name} is not an SSH target.", hint)
        return Plan(
            summary=f"Forget the target {record.name}",
            risk="destroy",
            facts=(
                ("Address", self.targets.address(record.name)),
                ("Forgets", "its address and host keys"),
            ),
            inputs={"host_keys": " ".join(record.host_keys)},
        ), record

    @operation("target_unregister", "Remove a board", "destructive", plan=plan_unregister, idempotent=True)
    async def unregister(self, call: Call, meant: TargetRecord) -> UnregisteredTarget:
        """Forget an SSH target; the machine is untouched. `confirm` must equal `name`."""
        registry, name = self.targets, meant.name
        address = registry.address(name)
        self.runs.refuse_with_runs(name)
        async with registry.lock(name, exclusive=True, holder="target_unregister"):
            if registry.record(name).route != meant.route:
                message = f"{name} was added again, for another machine, while this call waited."
                raise WorkbenchError("target_busy", message, "Look at target_list, then call again.")
            self.runs.refuse_with_runs(name)
            await registry.disconnect(name)
            registry.forget(name)
        return UnregisteredTarget(
            name=name,
            detail=f"Forgot the address and host keys of {name}.",
            note=f"{address} was not touched: what the workbench put there, a key included, is still there.",
        )

    async def plan_action(
        self, call: Call, given: ActionArguments
    ) -> Planned[tuple[ActionArguments, tuple[str, ...]]]:
        target = target_row(self.targets, given.name)
        argv = actions.find_action(self.host, given.name, given.action)
        summary = f"Run the action {given.action} on {given.name}"
        facts = (target, ("Command", shlex.join(argv)))
        return Plan(summary=summary, risk="change", facts=facts), (given, argv)

    @operation("target_action", "Run a configured action", "destructive", plan=plan_action)
    async def action(self, call: Call, resolved: tuple[ActionArguments, tuple[str, ...]]) -> ActionResult:
        """Run one of the fixed commands that the person configured: a target's `actions`."""
        given, argv = resolved
        async with self.targets.using(given.name, f"the action {given.action}") as target:
            return await actions.run_action(target, given.action, argv)

    async def plan_shell(self, call: Call, given: NamedTarget) -> Planned[NamedTarget]:
        facts = (target_row(self.targets, given.name),)
        return Plan(summary=f"Open a shell on {given.name}", risk="change", facts=facts), given

    @operation("target_shell", "Open a shell", "destructive", plan=plan_shell, for_agents=False)
    async def shell(self, call: Call, given: NamedTarget) -> ShellCommand:
        """The command that gives a shell on a target. The screen runs it on its own terminal."""
        return await shell_command(self.host, self.targets, given.name)
