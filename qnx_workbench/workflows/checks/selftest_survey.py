"""The raw output in a selftest's report. A failure ends only its own part."""

import shlex
import shutil
from collections.abc import Awaitable
from pathlib import Path

from qnx_workbench.builds.sites.choose import choose_site
from qnx_workbench.builds.sites.site import Site
from qnx_workbench.host.activity import report_progress
from qnx_workbench.host.commands import CommandResult, run_command
from qnx_workbench.host.locations import shipped
from qnx_workbench.host.tasks import within
from qnx_workbench.model.checks import RawOutput, Where
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.systems import SYSTEMS
from qnx_workbench.workflows.checks.selftest_checks import SelftestContext
from qnx_workbench.workflows.checks.selftest_sdp import probe_headers, probe_libc

RAW_TIMEOUT_S = 30
RAW_BYTES = 64 * 1024
PROBE_TIMEOUT_S = 300
HEADERS = "(probe) macros and types"
LIBC = "(probe) libc's exports"


async def survey_compiler(context: SelftestContext) -> list[RawOutput]:
    """Empty where there is no compiler, which the `build` check has then explained."""
    try:
        target, release = await context.compiling_target(), await context.release()
        site = await choose_site(context.scratch.host, context.os, context.arch, target, release)
    except WorkbenchError:
        return []
    outputs = [] if site.target_name else await _survey_host(context, site)
    if SYSTEMS[context.os].has_sdp:
        folder = context.workspace / "probes"
        where: Where = "target" if site.target_name else "host"
        outputs.append(await _record(where, HEADERS, _as_result(probe_headers(site, folder))))
        if not site.target_name:
            outputs.append(await _record(where, LIBC, _as_result(probe_libc(site, folder))))
        await site.remove(folder)
    return outputs


async def survey_target(context: SelftestContext) -> list[RawOutput]:
    """What root may see otherwise is asked again through sudo, where that is on."""
    try:
        target, folder = await context.target(), await context.remote_folder()
        await target.transport.run(["mkdir", "-p", folder])
    except WorkbenchError as error:
        return [RawOutput(where="target", command="mkdir", exit_code=None, stdout="", stderr=error.message)]
    outputs = []
    if target.system.root_survey and context.built:
        outputs.append(await _record("target", "(upload) the probes", _as_result(_upload_probes(context))))

    async def run(where: Where, command: str) -> RawOutput:
        transport = target.elevated if where == "sudo" and target.elevated else target.transport
        argv = ["sh", "-c", command, "sh", folder]
        return await _record(
            where, command, transport.run(argv, timeout_s=RAW_TIMEOUT_S, max_output=RAW_BYTES)
        )

    outputs += [await run("target", command) for command in target.system.target_survey]
    if target.elevated:
        outputs += [await run("sudo", command) for command in target.system.root_survey]
    return outputs


async def _survey_host(context: SelftestContext, site: Site) -> list[RawOutput]:
    toolchain, outputs = site.toolchain, []
    for template in SYSTEMS[context.os].host_survey:
        command = template.replace("$CC", shlex.quote(toolchain.cc[0]))
        running = run_command(
            ["sh", "-c", command],
            timeout_s=RAW_TIMEOUT_S,
            cwd=context.workspace,
            env=toolchain.environment,
            max_output=RAW_BYTES,
        )
        outputs.append(await _record("host", command, running))
    return outputs


async def _upload_probes(context: SelftestContext) -> str:
    """The selftest's own program, and the tutorial's driver."""
    assert context.built
    transport, folder = (await context.target()).transport, await context.remote_folder()
    await transport.put(Path(context.built.artifacts[0].path), f"{folder}/probe", mode=0o755)
    shutil.copytree(
        shipped("native") / "examples/thermostat", context.workspace / "thermostat", dirs_exist_ok=True
    )
    sensor = await context.build("thermostat/sensor.c")
    await transport.put(Path(sensor.artifacts[0].path), f"{folder}/sensor", mode=0o755)
    return ""


async def _as_result(probing: Awaitable[str]) -> CommandResult:
    return CommandResult(0, (await within(probing, PROBE_TIMEOUT_S)).encode(), b"", 0)


async def _record(where: Where, command: str, running: Awaitable[CommandResult]) -> RawOutput:
    report_progress(f"Recording {command}")
    try:
        result = await running
    except WorkbenchError as error:
        result = CommandResult(None, b"", error.message.encode(), 0)
    except TimeoutError:
        result = CommandResult(None, b"", b"It did not end in time.", 0)
    return RawOutput(
        where=where,
        command=command,
        exit_code=result.exit_code,
        stdout=result.stdout.decode(errors="backslashreplace"),
        stderr=result.stderr.decode(errors="backslashreplace"),
        truncated=result.truncated,
    )
