import json
import re
import subprocess

import pytest

from qnx_workbench.platforms.qnx.survey import TARGET_COMMANDS
from qnx_workbench.workflows.checks import selftest_checks
from qnx_workbench.workflows.checks.selftest_survey import HEADERS, LIBC
from tests.support.fixtures.sdp import write_launcher
from tests.support.fixtures.sudo import PASSWORD
from tests.support.fixtures.userland import log_line
from tests.support.live_folders import paths_below
from tests.support.mcp_clients import run_cli
from tests.support.needs import need

pytestmark = pytest.mark.timeout(600)
BUILD_CHECKS = ["build", "diagnostics", "runner", "shim", "relay", "hashes"]


def having(status, result):
    return [each["check"] for each in result["checks"] if each["status"] == status]


def unproved(result):
    return {each["check"]: each["detail"] for each in result["checks"] if each["status"] != "passed"}


@pytest.fixture
def qnx_answers(tmp_path, monkeypatch):
    """Stands in for the conformance program on QNX's kernel: `qnx_answers(*lines)` is what it prints."""
    monkeypatch.setattr(selftest_checks, "CONFORMANCE", folder := tmp_path / "conformance")
    folder.mkdir()

    def answer(*lines):
        status = int(any("differs" in line for line in lines))
        prints = "".join(f"puts({json.dumps(line)}); " for line in lines)
        (folder / "main.c").write_text(f"#include <stdio.h>\nint main(void) {{ {prints}return {status}; }}\n")

    answer("constants: ok")
    return answer


@pytest.mark.fuse
async def test_local_passes_saves_a_report_and_leaves_nothing(environment, workspace, tmp_path):
    need("gcc")
    need("gdb")
    status, shown, _ = await run_cli(workspace, "selftest", "local", "--report", str(tmp_path / "report"))
    assert status == 0, shown
    report = json.loads((tmp_path / "report.json").read_text())
    # Only a host without FUSE may skip these. The guests show them passing.
    assert set(having("skipped", report)) <= {"faults", "messages"}
    assert {
        "threads",
        "files",
        "run",
        "deadline",
        "typing",
        "crash",
        "deadlock",
        "tests",
        "probes",
        "debugger",
    } <= set(having("passed", report))
    assert [line.split()[1] for line in shown.split("\n\n")[0].split("\n")] == [
        each["check"] for each in report["checks"]
    ]
    assert "selftest-probe.c" in report["compiler_commands"][0]
    assert "--version" in report["raw"][0]["command"] and "Free Software" in report["raw"][0]["stdout"]
    on_host, on_target = report["digests"]
    assert on_host["sha256"] == on_host["checked_sha256"] == on_target["checked_sha256"]
    assert on_host["sha256"] in (tmp_path / "report.md").read_text()
    assert list(workspace.iterdir()) == []
    assert paths_below(environment["TMPDIR"], "*selftest*") == []

    status, _, complaint = await run_cli(workspace, "selftest", "local", "--report", str(tmp_path / "report"))
    assert status == 1 and "file_exists" in complaint


async def test_the_qnx_path_is_exercised_and_its_unsure_commands_recorded(
    qnx_debug_target, qnx_answers, person
):
    result = await person("selftest", target=qnx_debug_target, raw=True)
    assert result["os"] == "qnx"
    # This target lets nobody attach a path, as QNX treats a login that is not root.
    assert result["summary"] == "22 passed, 0 failed, 1 skipped.", str(unproved(result))
    assert "needs root" in unproved(result)["faults"]
    assert any(each["detail"].startswith("through pdebug") for each in result["checks"])
    assert "-Vgcc_ntox86_64" in result["compiler_commands"][0]
    recorded = {each["command"]: each for each in result["raw"] if each["where"] == "target"}
    assert tuple(recorded)[1:] == TARGET_COMMANDS
    assert "FreeMem" in recorded["pidin info"]["stdout"]
    assert recorded["use pidin"]["exit_code"] == 127
    on_host = {each["command"]: each["stdout"] for each in result["raw"] if each["where"] == "host"}
    assert "_IO_XTYPE_OFFSET 5\n" in on_host[HEADERS]
    assert "waitid present" in on_host[LIBC] and not re.search("ABSENT|NOT ASKED", on_host[LIBC])
    assert any("sshd-pregen: 0\nnoprompt: 0" in each for each in on_host.values())


async def test_the_facts_in_which_a_qnx_differs_are_named(qnx_target, qnx_answers, capabilities):
    context = selftest_checks.SelftestContext(capabilities, qnx_target, "qnx", "x86_64")
    qnx_answers("constants: ok", "the_first_channel_is_one: differs: ChannelCreate(0) gave 2, not 1")
    with pytest.raises(selftest_checks.Wrong, match=r"1 of 2 facts.* the_first_channel_is_one: .* gave 2"):
        await context.check_messages()
    qnx_answers("constants: ok", "a_pool_grows: skipped: this user may not attach a path")
    with pytest.raises(selftest_checks.Skipped, match="1 were not tried: this user may not attach a path"):
        await context.check_messages()


async def test_qnxuser_skips_what_it_cannot_see_until_sudo_is_on(
    qnxuser_target, qnxuser_sshd, qnx_userland, qnx_dumper, qnx_answers, person
):
    qnx_dumper.cores.chmod(0o700)
    qnx_dumper.set("refuses-clients")
    limited = await person("selftest", target="pi")
    assert (limited["ok"], having("skipped", limited)) == (True, ["crash", "deadlock", "faults"]), unproved(
        limited
    )
    assert "could not get the core" in unproved(limited)["crash"]
    assert "hides who holds each mutex" in unproved(limited)["deadlock"]
    assert ["target sudo pi`" in each["hint"] for each in limited["checks"] if "hint" in each] == [True] * 2

    qnx_dumper.cores.chmod(0o777)
    assert (await person("target_sudo", name="pi", password=PASSWORD))["ok"]
    environment = {"PATH": str(qnx_userland)}
    with subprocess.Popen(["token=s3cret", "600"], executable=need("sleep"), env=environment) as service:
        (qnx_userland.directory / "slog2/app.7.log").write_text(log_line(5, "the PIN is s3cret 48151623"))
        try:
            result = await person("selftest", target="pi", raw=True)
        finally:
            service.kill()
    assert (result["ok"], having("skipped", result)) == (True, ["faults"]), unproved(result)
    assert not re.search(f"s3cret|48151623|{re.escape(PASSWORD)}", json.dumps(result))

    def said(where, word):
        (found,) = (each for each in result["raw"] if each["where"] == where and word in each["command"])
        return found["stdout"] + found["stderr"]

    assert "xxx xxx xx x9xxxx 99999999" in said("target", "{ slog2info -f -s -t")
    assert "MUTEX?" in said("target", "deadlock") and re.search(r"-03 #0", said("sudo", "deadlock"))
    assert "exefile: Permission denied" in said("target", "/proc/config")
    assert "dumper: 1" in said("target", "dumper -p") and "still running" in said("target", "dumper -p")
    assert "not permitted" in said("target", "sensor") and "/proc/dumper" in said("target", "3</proc/dumper")
    assert said("target", " /etc/ssh/sshd_config")
    assert paths_below(qnxuser_sshd.tmp, "*selftest*") == []


async def test_build_only_needs_no_target_and_calls_the_rest_skipped(sdp, person):
    result = await person("selftest", build_only=True)
    assert result["ok"] and having("passed", result) == BUILD_CHECKS, str(unproved(result))
    assert result["summary"] == "6 passed, 0 failed, 17 skipped."
    assert (await person("selftest"))["error"]["code"] == "invalid_argument"


async def test_no_sdp_fails_the_build_and_passes_nothing(person):
    result = await person("selftest", build_only=True)
    assert (result["ok"], having("failed", result), having("passed", result)) == (False, ["build"], [])


async def test_a_hash_that_another_program_disputes_fails(person, tmp_path, monkeypatch, environment):
    need("gcc")
    write_launcher(tmp_path / "bin/sha256sum", need("sha512sum"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{environment['PATH']}")
    result = await person("selftest", build_only=True, os="linux")
    assert (result["ok"], having("failed", result)) == (False, ["hashes"])


async def test_a_dead_target_fails_once_and_skips_what_needs_it(sshd, ssh_target, person):
    need("gcc")
    sshd.stop()
    result = await person("selftest", target=ssh_target)
    assert (result["ok"], having("failed", result)) == (False, ["login"])
    assert having("passed", result) == BUILD_CHECKS
