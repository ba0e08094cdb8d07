"""Tools that check the host and prove a target."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import invalid_argument
from qnx_workbench.model.results.checks import EnvironmentReport, SelftestReport
from qnx_workbench.model.targets import Arch, Os
from qnx_workbench.session.calls.dispatcher import Dispatcher
from qnx_workbench.session.calls.operation import Call, Planned, TargetName, operation
from qnx_workbench.session.policy.gate import Gate
from qnx_workbench.targets.registry import Registry
from qnx_workbench.workflows.capabilities import Capabilities
from qnx_workbench.workflows.checks.doctor import check_environment
from qnx_workbench.workflows.checks.selftest import run_selftest

_BUILDS_AND_RUNS = frozenset({"deploy_and_run", "run_start", "run_tests", "fault_sweep"})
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


class Selftest(Arguments):
    target: TargetName | None = None
    build_only: bool = False
    os: Os | None = None
    arch: Arch | None = None
    raw: bool = False
    """Also collect the raw output of commands, for a report."""


def _privilege(tool: str) -> dict[str, Any]:
    if tool not in _TARGET_NEEDS:
        return {"tool": tool, "side": "host", "identity": "server_user", "needs": []}
    identity = "agent_program" if tool in _BUILDS_AND_RUNS else "login_user"
    needs = ["An SSH login", *_TARGET_NEEDS[tool]]
    return {"tool": tool, "side": "target", "identity": identity, "needs": needs, "verified_on_target": False}


@dataclass(frozen=True)
class CheckTools:
    """Checks the host, and proves a target by using it."""

    host: Host
    targets: Registry
    gate: Gate
    dispatcher: Dispatcher
    scratch: Callable[[Host], Capabilities]
    """Makes the capabilities of a scratch workspace, which shares this one's links to targets."""

    async def plan_environment(self, call: Call, given: Arguments) -> Planned[Arguments]:
        return Plan(summary="Check the host", risk="read"), given

    @operation("environment_check", "Check the host", "read_only", plan=plan_environment, idempotent=True)
    async def check_host(self, call: Call, given: Arguments) -> EnvironmentReport:
        """Check the host's SDP, tools and settings. Each failed check has its fix."""
        report = await check_environment(self.host, self.targets, self.gate.allowlist)
        tools = [_privilege(name) for name in self.dispatcher.operations_for("agent")]
        return replace(report, privileges={**report.privileges, "tools": tools})

    async def plan_selftest(self, call: Call, given: Selftest) -> Planned[Selftest]:
        if given.target is None:
            if not given.build_only:
                hint = "Name a target, such as local, or ask for a build only."
                raise invalid_argument("target", "is needed", hint)
            return Plan(summary="Prove the compiler", risk="change", builds=True), given
        if given.os or given.arch:
            raise invalid_argument("os" if given.os else "arch", "comes from the target", "Leave it out.")
        facts = (("target", f"{given.target} ({self.targets.address(given.target)})"),)
        return Plan(summary=f"Prove {given.target}", risk="change", builds=True, facts=facts), given

    @operation("selftest", "Prove a target", "additive", plan=plan_selftest, slow=True, for_agents=False)
    async def selftest(self, call: Call, given: Selftest) -> SelftestReport:
        """Exercise a target: threads, logs, files, a build, runs, a crash, a deadlock and faults."""
        return await run_selftest(
            self.scratch,
            self.host,
            given.target,
            build_only=given.build_only,
            os=given.os,
            arch=given.arch,
            raw=given.raw,
        )
