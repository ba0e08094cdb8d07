"""Tools that check the host and prove a target."""

from dataclasses import replace
from typing import Any

from qnx_workbench.model.calls import Plan
from qnx_workbench.model.checks import EnvironmentReport, SelftestReport
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.session.calls.operation import Arguments, Call, Operation, TargetName

_BUILDS_AND_RUNS = frozenset({"deploy_and_run", "run_start", "fault_sweep"})
_OWN_RUNS = "Write access to a scratch directory; where QNX_MCP_RUN_AS is set, a root login"
# What each tool needs on a target beyond a login. Any other tool works on the host alone.
_TARGET_NEEDS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(_BUILDS_AND_RUNS, (_OWN_RUNS,)),
    **dict.fromkeys(("target_status", "target_register", "target_action", "run_poll", "run_stop"), ()),
    **dict.fromkeys(("processes", "diagnose"), ("root, to see all of other users' processes",)),
    **dict.fromkeys(("file_get", "file_list", "get_crash"), ("Read access to the path",)),
    "logs": ("Read access to the slog2 buffers",),
    "file_put": ("Write access to the directory",),
    "process_stop": ("The process's user, or root",),
    "faults": ("On QNX the pathspace ability; on Linux /dev/fuse and user namespaces, or root",),
}


class Environment(Arguments):
    pass


class Selftest(Arguments):
    target: TargetName | None = None
    build_only: bool = False
    os: Os | None = None
    arch: Arch | None = None
    raw: bool = False
    """Also collect the raw output of commands, for a report."""


async def _plan_environment(call: Call, given: Environment) -> Plan:
    return Plan(summary="Check the host", risk="read")


def _privilege(tool: str) -> dict[str, Any]:
    if tool not in _TARGET_NEEDS:
        return {"tool": tool, "side": "host", "identity": "server_user", "needs": []}
    identity = "agent_program" if tool in _BUILDS_AND_RUNS else "login_user"
    needs = ["An SSH login", *_TARGET_NEEDS[tool]]
    return {"tool": tool, "side": "target", "identity": identity, "needs": needs, "verified_on_target": False}


async def _check_environment(call: Call, given: Environment) -> EnvironmentReport:
    from qnx_workbench.workflows.checks.doctor import check_environment

    report = await check_environment(call.bench, call.session.gate.allowlist)
    tools = [_privilege(name) for name in call.session.operations_for("agent")]
    return replace(report, privileges={**report.privileges, "tools": tools})


async def _plan_selftest(call: Call, given: Selftest) -> Plan:
    if given.target is None:
        if not given.build_only:
            hint = "Name a target, such as local, or ask for a build only."
            raise invalid_argument("target", "is needed", hint)
        return Plan(summary="Prove the compiler", risk="change", builds=True)
    if given.os or given.arch:
        raise invalid_argument("os" if given.os else "arch", "comes from the target", "Leave it out.")
    facts = (("target", f"{given.target} ({call.bench.targets.address(given.target)})"),)
    return Plan(
        summary=f"Prove {given.target}", risk="change", targets=(given.target,), builds=True, facts=facts
    )


async def _selftest(call: Call, given: Selftest) -> SelftestReport:
    from qnx_workbench.workflows.checks.selftest import run_selftest

    return await run_selftest(
        call.bench, given.target, build_only=given.build_only, os=given.os, arch=given.arch, raw=given.raw
    )


OPERATIONS = (
    Operation(
        name="environment_check",
        title="Check the host",
        description="Check the host's SDP, tools and settings. Each failed check has its fix.",
        arguments=Environment,
        result=EnvironmentReport,
        plan=_plan_environment,
        execute=_check_environment,
        annotation="read_only",
        idempotent=True,
        target_field=None,
    ),
    Operation(
        name="selftest",
        title="Prove a target",
        description="Exercise a target: threads, logs, files, a build, runs, a crash, a deadlock and faults.",
        arguments=Selftest,
        result=SelftestReport,
        plan=_plan_selftest,
        execute=_selftest,
        annotation="additive",
        slow=True,
        for_agents=False,
    ),
)
