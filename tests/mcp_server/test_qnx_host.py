"""`mcp --tools qnx-host`, against the stand-in SDP."""

import hashlib
import json
import re

import pytest

from tests.support.fixtures.results import parse_call
from tests.support.fixtures.sdp import write_launcher
from tests.support.mcp_clients import bridged, run_cli, tool
from tests.support.waiting import until

ENVELOPE = {"operationId", "state", "exitCode", "stdout", "stderr", "truncated", "errorCode"}


@pytest.fixture
def connect(project, sdp):
    (project / "src").mkdir()
    (project / "src/hello.c").write_text(
        '#include <stdio.h>\nint main(void) { puts("hi there"); return 3; }\n'
    )
    return lambda: bridged(project, "--tools", "qnx-host", "--allow", "local", "--allow", "qnx-host")


async def snapshot(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    got = result.structured_content
    assert set(got) >= ENVELOPE
    assert re.fullmatch("[0-9a-f]{32}", got["operationId"])
    assert result.is_error == (got["state"] in ("failed", "cancelled", "timed_out"))
    return got


async def outcome(client, started):
    async def ended():
        got = await snapshot(client, "qnx_operation_status", operationId=started["operationId"])
        return got["state"] not in ("queued", "running") and got

    return await until(ended, timeout_s=500)


async def work(client, name, **arguments):
    return await outcome(client, await snapshot(client, name, **arguments))


async def test_compiling_and_its_refusals(connect, project):
    (project / "src/bad.c").write_text("int main(void) { return missing; }\n")
    (project / "src/link.c").symlink_to("/etc/hostname")
    async with connect() as client:
        assert len((await client.list_tools()).tools) == 9
        info = await work(client, "qnx_toolchain_info")
        assert (info["state"], "gcc_ntox86_64" in info["stdout"] + info["stderr"]) == ("succeeded", True)

        built = await work(client, "qnx_compile_c", source="src/hello.c")
        path = f"build/{built['operationId']}/program"
        program = (project / path).read_bytes()
        assert (built["state"], built["exitCode"]) == ("succeeded", 0)
        assert built["artifact"] == {
            "path": path,
            "size": len(program),
            "sha256": hashlib.sha256(program).hexdigest(),
        }
        late = await snapshot(client, "qnx_operation_cancel", operationId=built["operationId"])
        assert (late["state"], late["cancellationAccepted"]) == ("succeeded", False)

        failed = await work(client, "qnx_compile_c", source="src/bad.c")
        assert (failed["errorCode"], failed["exitCode"]) == ("COMMAND_FAILED", 1)
        assert "bad.c:1:" in failed["stderr"]

        for name, arguments, code in [
            ("qnx_compile_c", {"source": "src/absent.c"}, "INVALID_INPUT"),
            ("qnx_compile_c", {"source": "../a.c"}, "INVALID_INPUT"),
            ("qnx_compile_c", {"source": "src/hello.c", "flags": "-O2"}, "INVALID_INPUT"),
            ("qnx_compile_c", {"source": "src/link.c"}, "OUTSIDE_WORKSPACE"),
            ("deploy_and_run", {}, "INVALID_INPUT"),
            ("qnx_operation_status", {"operationId": "0" * 32}, "UNKNOWN_OPERATION"),
            ("qnx_run_artifact", {"compileOperationId": built["operationId"]}, "UNSAFE_CONFIGURATION"),
            ("qnx_image_build", {}, "UNSAFE_CONFIGURATION"),
        ]:
            assert (await snapshot(client, name, **arguments))["errorCode"] == code, (name, arguments)


async def test_one_operation_runs_at_a_time_and_can_be_cancelled(connect, sdp):
    (sdp.bin / "qcc").write_text("#!/bin/sh\nexec sleep 600\n")
    (sdp.bin / "qcc").chmod(0o755)
    async with connect() as client:
        started = await snapshot(client, "qnx_compile_c", source="src/hello.c")
        assert (await snapshot(client, "qnx_toolchain_info"))["errorCode"] == "BUSY"
        assert (await snapshot(client, "qnx_operation_cancel", operationId=started["operationId"]))[
            "cancellationAccepted"
        ]
        ended = await outcome(client, started)
        assert (ended["state"], ended["errorCode"]) == ("cancelled", "CANCELLED")


async def test_it_is_gated_like_any_agent_and_its_operations_are_no_tools(connect, project):
    async with bridged(project, "--tools", "qnx-host") as client, bridged(project) as default:
        refused = await snapshot(client, "qnx_compile_c", source="src/hello.c")
        assert (refused["errorCode"], "--allow local" in refused["message"]) == ("UNSAFE_CONFIGURATION", True)
        assert "no tool" in (await tool(default, "boot_artifact"))["error"]["message"]
    assert not (project / "build").exists()


async def test_an_invalid_configuration_stops_the_start(project, tmp_path, monkeypatch):
    (tmp_path / "run.json").write_text('{"version": 1, "enabled": true}')
    monkeypatch.setenv("QNX_MCP_RUN_CONFIG", str(tmp_path / "run.json"))
    status, _, err = await run_cli(project, "mcp", "--tools", "qnx-host")
    assert (status, "UNSAFE_CONFIGURATION" in err) == (1, True)


@pytest.mark.timeout(900)
async def test_the_image_tools_and_the_throwaway_boot_work_once_enabled(
    connect, sdp, qnx_images, project, tmp_path, monkeypatch
):
    await qnx_images("x86_64")
    # The stand-in's loader is on the host, and not in the guest.
    write_launcher(sdp.bin / "qcc", sdp.root / "host/linux/x86_64/usr/bin/qcc", "-static")
    template = tmp_path / "home/.local/share/qnx-workbench/targets/qnx-host"
    for variable, more in (
        ("QNX_MCP_IMAGE_CONFIG", {}),
        ("QNX_MCP_RUN_CONFIG", {"templateDir": str(template)}),
    ):
        (tmp_path / variable).write_text(json.dumps({"version": 1, "enabled": True} | more))
        monkeypatch.setenv(variable, str(tmp_path / variable))
    async with connect() as client:
        for name in ("qnx_image_build", "qnx_image_start", "qnx_image_ip"):
            done = await work(client, name)
            assert (done["state"], done["stdout"]) == ("succeeded", "127.0.0.1\n"), done
        assert (await work(client, "qnx_image_stop"))["state"] == "succeeded"
        assert (await work(client, "qnx_image_ip"))["errorCode"] == "COMMAND_FAILED"

        built = await work(client, "qnx_compile_c", source="src/hello.c")
        ran = await work(client, "qnx_run_artifact", compileOperationId=built["operationId"])
        assert (ran["state"], ran["exitCode"], ran["errorCode"]) == ("failed", 3, None), ran
        assert "hi there" in ran["console"]
        assert set(ran["timings"]) == {"preparationMs", "buildMs", "guestMs", "cleanupMs", "totalMs"}

        (project / built["artifact"]["path"]).write_bytes(b"changed")
        changed = await work(client, "qnx_run_artifact", compileOperationId=built["operationId"])
        assert changed["errorCode"] == "UNSAFE_CONFIGURATION"


async def test_a_flood_of_errors_fits_and_the_rest_can_be_read(connect, project):
    wrong = [f"int wrong_{number}(void) {{ return missing_{number}_{'x' * 150}; }}" for number in range(80)]
    (project / "src/bad.c").write_text("\n".join(wrong))
    async with connect() as client:
        failed = await work(client, "qnx_compile_c", source="src/bad.c")
        assert (len(json.dumps(failed)) <= 10_000, failed["truncated"]) == (True, True)
        text, calls = failed["stderr"].partition("[… ")[0], failed["omitted"]
        while calls:
            page = (await client.call_tool(*parse_call(calls[0]["call"]))).structured_content
            text, calls = text + page["value"], page.get("omitted")
    assert re.findall(r"error: .missing_(\d+)", text) == [str(number) for number in range(80)]
