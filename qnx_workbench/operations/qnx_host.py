"""The two things that QNX Host MCP's tools do and ours do not. Only its adapter calls these."""

from dataclasses import dataclass
from pathlib import Path

from qnx_workbench.host.commands import run_command
from qnx_workbench.host.context import Host
from qnx_workbench.model.arguments import Arguments
from qnx_workbench.model.calls import Plan
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.results.targets import ThrowawayBoot
from qnx_workbench.platforms.qnx.sdp import require_sdp
from qnx_workbench.session.calls.operation import Call, Planned, operation
from qnx_workbench.targets.machines.fleet import Fleet

QCC_TIMEOUT_S = 15


@dataclass(frozen=True)
class QccVersions:
    stdout: str
    stderr: str


class BootArguments(Arguments):
    binary: str
    sha256: str
    template: str


@dataclass(frozen=True)
class QnxHostTools:
    """Serves the QNX Host MCP adapter, and no other caller."""

    host: Host
    machines: Fleet

    async def plan_versions(self, call: Call, given: Arguments) -> Planned[Arguments]:
        return Plan(summary="Ask qcc for its version", risk="read", builds=True), given

    @operation("qcc_versions", "qcc's version", "read_only", plan=plan_versions, listed=False)
    async def versions(self, call: Call, given: Arguments) -> QccVersions:
        """What qcc says of its version and its targets."""
        sdp = await require_sdp(self.host)
        qcc = str(sdp.tool("qcc") or "qcc")
        # Which stream qcc lists its targets on, and with what status, is not known for sure.
        said = [
            await run_command([qcc, flag], timeout_s=QCC_TIMEOUT_S, env=sdp.environment)
            for flag in ("--version", "-V")
        ]
        stdout = "".join(answer.text for answer in said)
        stderr = "".join(answer.stderr.decode(errors="replace") for answer in said)
        if "gcc_nto" not in stdout + stderr:
            message = f"qcc listed no targets: {said[-1].complaint}"
            raise WorkbenchError(
                "build_failed", message, "Check the SDP and its licence with `qnx-workbench doctor`."
            )
        return QccVersions(stdout, stderr)

    async def plan_boot(self, call: Call, given: BootArguments) -> Planned[tuple[BootArguments, Path]]:
        binary = self.host.workspace.resolve(given.binary, "binary")
        facts = (("program", str(binary)), ("SHA-256", given.sha256), ("template", given.template))
        return Plan(
            summary=f"Run {given.binary} in a throwaway guest", risk="change", builds=True, facts=facts
        ), (given, binary)

    @operation("boot_artifact", "Run a compiled artifact", "additive", plan=plan_boot, listed=False)
    async def boot(self, call: Call, resolved: tuple[BootArguments, Path]) -> ThrowawayBoot:
        """Boot a throwaway QNX guest to run a program that has not changed since it was compiled."""
        given, binary = resolved
        return await self.machines.boot_once(
            binary, os="qnx", arch="x86_64", template=Path(given.template), sha256=given.sha256
        )
