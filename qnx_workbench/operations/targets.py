"""Listing, probing and removing targets, and the commands configured for them."""

import shlex
from dataclasses import replace

from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError, invalid_argument
from qnx_workbench.model.targets import ActionResult, ProbedTarget, TargetInfo, TargetList, UnregisteredTarget
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName
from qnx_workbench.targets import actions
from qnx_workbench.targets.records import TargetRecord


def with_level(call: Call, info: TargetInfo) -> TargetInfo:
    info = replace(info, level=call.session.gate.level(info.name))
    return ProbedTarget(**vars(info)) if info.ssh == "ok" else info


async def _plan_list(call: Call, arguments: Arguments) -> Plan:
    return Plan(summary="List the targets", risk="read")


async def _list(call: Call, arguments: Arguments) -> TargetList:
    targets, problems = [], []
    for name in filter(call.may_see, call.bench.targets.names()):
        try:
            targets.append(with_level(call, call.bench.targets.info(name)))
        except WorkbenchError as error:
            problems.append(error.problem)
    return TargetList(
        targets_dir=str(call.host.locations.targets),
        # A glob that spells out a hidden target's name would give it away.
        allowlist=tuple(each for each in call.session.gate.allowlist if _may_show(call, each)),
        targets=tuple(targets),
        problems=tuple(problems) or None,
    )


def _may_show(call: Call, glob: str) -> bool:
    return glob not in call.bench.targets.names() or call.may_see(glob)


class NameArguments(Arguments):
    name: TargetName


async def _plan_status(call: Call, arguments: NameArguments) -> Plan:
    return Plan(summary=f"Probe {arguments.name}", risk="read", targets=(arguments.name,))


async def _status(call: Call, arguments: NameArguments) -> TargetInfo:
    # No lock: this is how one watches a target that is being started.
    return with_level(call, await call.bench.targets.status(arguments.name))


class UnregisterArguments(NameArguments):
    confirm: str


def _check_unregister(call: Call, arguments: UnregisterArguments) -> TargetRecord:
    if arguments.confirm != arguments.name:
        raise invalid_argument("confirm", "must equal name", f'Pass confirm="{arguments.name}".')
    record = call.bench.targets.record(arguments.name)
    if record.kind != "ssh":
        hint = (
            "Use target_destroy."
            if record.kind == "qemu"
            else "Set its level to none to hide it from agents."
        )
        raise WorkbenchError("target_kind_unsupported", f"{record.name} is not an SSH target.", hint)
    return record


async def _plan_unregister(call: Call, arguments: UnregisterArguments) -> Plan:
    record = _check_unregister(call, arguments)
    return Plan(
        summary=f"Forget the target {record.name}",
        risk="destroy",
        targets=(record.name,),
        facts=(
            ("Address", call.bench.targets.address(record.name)),
            ("Forgets", "its address and host keys"),
        ),
        inputs={"host_keys": " ".join(record.host_keys)},
    )


async def _unregister(call: Call, arguments: UnregisterArguments) -> UnregisteredTarget:
    registry, name = call.bench.targets, arguments.name
    meant, address = _check_unregister(call, arguments), registry.address(name)
    call.bench.runs.refuse_with_runs(name)
    async with registry.lock(name, exclusive=True, holder="target_unregister"):
        if registry.record(name).route != meant.route:
            message = f"{name} was added again, for another machine, while this call waited."
            raise WorkbenchError("target_busy", message, "Look at target_list, then call again.")
        call.bench.runs.refuse_with_runs(name)
        await registry.disconnect(name)
        registry.forget(name)
    return UnregisteredTarget(
        name=name,
        detail=f"Forgot the address and host keys of {name}.",
        note=f"{address} was not touched: what the workbench put there, a key included, is still there.",
    )


class ActionArguments(NameArguments):
    action: str


async def _plan_action(call: Call, arguments: ActionArguments) -> Plan:
    address = call.bench.targets.address(arguments.name)
    argv = actions.find_action(call.host, arguments.name, arguments.action)
    return Plan(
        summary=f"Run the action {arguments.action} on {arguments.name}",
        risk="change",
        targets=(arguments.name,),
        facts=(("Target", f"{arguments.name} ({address})"), ("Command", shlex.join(argv))),
    )


async def _action(call: Call, arguments: ActionArguments) -> ActionResult:
    argv = actions.find_action(call.host, arguments.name, arguments.action)
    async with call.bench.targets.using(arguments.name, f"the action {arguments.action}") as target:
        return await actions.run_action(target, arguments.action, argv)


OPERATIONS = (
    Operation(
        name="target_list",
        title="List the targets",
        description="List the targets that you may use, without contacting them. `local` is this machine.",
        arguments=Arguments,
        result=TargetList,
        plan=_plan_list,
        execute=_list,
        annotation="read_only",
        idempotent=True,
        target_field=None,
    ),
    Operation(
        name="target_status",
        title="Probe a target",
        description="Probe a target: link, release, memory, dumper. A failed probe is reported in `ssh`.",
        arguments=NameArguments,
        result=TargetInfo,
        plan=_plan_status,
        execute=_status,
        annotation="read_only",
        idempotent=True,
        target_field="name",
    ),
    Operation(
        name="target_unregister",
        title="Remove a board",
        description="Forget an SSH target; the machine is untouched. `confirm` must equal `name`.",
        arguments=UnregisterArguments,
        result=UnregisteredTarget,
        plan=_plan_unregister,
        execute=_unregister,
        annotation="destructive",
        idempotent=True,
        target_field="name",
    ),
    Operation(
        name="target_action",
        title="Run a configured action",
        description="Run one of the fixed commands that the person configured: a target's `actions`.",
        arguments=ActionArguments,
        result=ActionResult,
        plan=_plan_action,
        execute=_action,
        annotation="destructive",
        target_field="name",
    ),
)
