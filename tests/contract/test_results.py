"""Real results have the promised fields. Paths are absolute, as qnx-mcp's clients give them."""

import asyncio
import hashlib
import json
import re
import shutil
from pathlib import Path

import pytest

from qnx_workbench.model.controls import Answer
from tests.contract.shapes import breaches
from tests.support.fixtures.ssh import ARCH
from tests.support.fixtures.userland import log_line
from tests.support.mcp_clients import run_cli
from tests.support.needs import PROJECT
from tests.support.programs import MAIN_LINE, write_program
from tests.support.waiting import until

CHECKS = """
    qnx_sdp tool:qcc tool:mkqnximage tool:ntox86_64-gdb tool:ntoaarch64-gdb tool:cmake kvm
    tool:qemu-system-x86_64 tool:ssh tool:scp ssh_key dhcp_leases ssh_hosts tool:ssh-keygen allowlist
    targets_dir state_dir remote_binary_roots workspace program_identity
"""
# With an argument it crashes inside libc; with none it waits.
PROGRAM = """
    slog2_buffer_t log; slog2_buffer_set_config_t set = {1, "pump", SLOG2_INFO, {{"main", 1}}};
    slog2_register(&set, &log, 0); slog2c(log, 7, SLOG2_ERROR, "Valve stuck");
    char *volatile nothing = 0; puts("up"); if (argc > 1) return strlen(nothing); pause();
"""


@pytest.fixture
async def binary(succeeds, workspace, sdp):
    built = await succeeds(
        "build", path=str(workspace / write_program(workspace, PROGRAM, "pump")), arch=ARCH
    )
    assert (built["system"], built["artifacts"][0]["qnx"]) == ("qcc", True)
    return built["artifacts"][0]["path"]


async def test_the_environment_check_fails_with_no_error_object(agent):
    result = await agent("environment_check")
    assert (result["ok"], "error" in result, breaches(result, "environment_check")) == (False, False, [])
    assert set(CHECKS.split()) <= {each["check"] for each in result["checks"]}


async def test_a_failed_build_keeps_its_fields(agent, workspace, sdp):
    source = workspace / write_program(workspace, "int count = 0; return cuont;")
    result = await agent("build", path=str(workspace), sources=[str(source)], output="out", cflags=None)
    assert (result["error"]["code"], breaches(result, "build")) == ("build_failed", [])
    first = result["diagnostics"][0]
    assert (first["line"], first["source"], first["fixits"][0]["replace_with"]) == (
        MAIN_LINE,
        "gcc-json",
        "count",
    )


async def test_registering_probing_and_unregistering(succeeds, pi, qnx_userland, monkeypatch):
    monkeypatch.setenv("QNX_MCP_SSH_HOSTS", "lab-*, 127.0.0.*")
    monkeypatch.setenv("QNX_MCP_SSH_KEY", str(pi.key))
    login = {"host": pi.host, "port": pi.port, "user": pi.user, "arch": ARCH, "key": None}
    added = await succeeds("target_register", name="pi", **login, host_key_fingerprint=pi.fingerprint)
    assert (added["kind"], added["host_key_policy"], added["machine"]) == ("ssh", "fingerprint", ARCH)
    assert (added["dumper_running"], added["core_naming"]) == (True, "fixed")
    assert [each["name"] for each in (await succeeds("target_list"))["targets"]] == ["local", "pi"]

    qnx_userland.serve("dumper", "none")
    status = await succeeds("target_status", name="pi")
    assert (status["dumper_running"], status["dumper_args"], status["core_naming"]) == (False, None, None)
    await succeeds("target_unregister", name="pi", confirm="pi")

    monkeypatch.setenv("QNX_MCP_TRUST_FIRST_USE", "1")
    assert (await succeeds("target_register", name="pi", **login))["host_key_policy"] == "first_use"


async def test_a_failed_probe_is_a_success(agent, board, pi):
    pi.stop()
    status = await agent("target_status", name=board)
    assert (status["ok"], status["state"], breaches(status, "Target")) == (True, "unreachable", [])
    assert breaches(status["ssh"], "Error") == []


async def test_a_crash_in_each_form_of_get_crash(succeeds, board, pi, binary, monkeypatch):
    run = await succeeds("deploy_and_run", target=board, binary=binary, args=["x"], remote_binary=None)
    assert (run["outcome"], run["signal_name"], run["dumper"]) == ("crashed", "SIGSEGV", "notified")
    assert re.fullmatch("r-[0-9a-f]{12}", run["run_id"])
    assert run["binary_sha256"] == hashlib.sha256(Path(binary).read_bytes()).hexdigest()

    remote = f"{pi.tmp}/pump"
    await succeeds("file_put", target=board, local_path=binary, remote_path=remote, mode="0755")
    monkeypatch.setenv("QNX_MCP_REMOTE_BINARY_ROOTS", f"/data:{pi.tmp}")
    there = await succeeds("deploy_and_run", target=board, remote_binary=remote, args=["x"], cwd="/tmp")
    for selector, source in [
        ({"run_id": run["run_id"]}, "run_record"),
        ({"run_id": there["run_id"], "binary": binary}, "remote_run"),
        ({"core_path": run["core_path"], "binary": binary}, "manual"),
        ({}, "remote_run"),
    ]:
        report = await succeeds("get_crash", target=board, **selector)
        assert (report["provenance"]["source"], report["provenance"]["verified"]) == (source, True)
        assert (report["fault_in_user_code"], report["user_frame"]["line"]) == (False, MAIN_LINE)
        assert re.fullmatch(r"pid \d+ tid \d+", report["threads"][0]["target_id"])


async def test_a_background_run_is_inspected_and_stopped(succeeds, board, binary):
    started = await succeeds("run_start", target=board, binary=binary)
    run = {"target": board, "run_id": started["run_id"]}
    poll = await succeeds("run_poll", **run, wait_s=60)
    assert (poll["state"], poll["stdout"], poll["stdout_next"], started["deadline_s"]) == (
        "running",
        "up\n",
        3,
        600,
    )

    [process] = (await succeeds("processes", target=board, name="PUMP", include_threads=True))["processes"]
    assert (process["pid"], process["threads"][0]["tid"]) == (started["pid"], 1)
    filters = {"process": str(started["pid"]), "buffer": "pump", "min_severity": "error", "contains": "VALVE"}
    [entry] = (await succeeds("logs", target=board, since_s=600, **filters))["entries"]
    assert (entry["code"], entry["severity"], entry["severity_name"]) == (7, 2, "error")
    assert (await succeeds("diagnose", target=board, pid=started["pid"]))["findings"] == []

    stopped = await succeeds("run_stop", **run)
    assert (stopped["was_running"], stopped["acknowledged"], stopped["outcome"]) == (True, True, "stopped")
    assert (await succeeds("run_stop", **run))["was_running"] is False
    assert (await succeeds("run_poll", **run))["result"]["group_clean"]


async def test_files_and_signals(succeeds, board, pi, workspace):
    (workspace / "a.txt").write_text("hello\n")
    folder = f"{pi.tmp}/new"
    await succeeds("file_put", target=board, local_path=str(workspace / "a.txt"), remote_path=f"{folder}/a")
    (Path(folder) / "link").symlink_to("a")
    got = await succeeds("file_get", target=board, remote_path=f"{folder}/a", local_path=None)
    assert (got["text"], got["mode"], Path(got["local_path"]).read_text()) == ("hello\n", "0644", "hello\n")
    entries = (await succeeds("file_list", target=board, path=folder))["entries"]
    assert [(each["type"], each.get("link_target")) for each in entries] == [("file", None), ("symlink", "a")]
    assert (await succeeds("file_list", target=board, path="/", max_entries=1))["truncated"]


async def test_stopping_a_process(succeeds, agent, workspace):
    started = await agent("run_start", target="local", source=write_program(workspace, "pause();"))
    result = await succeeds("process_stop", target="local", pid=started["pid"], signal="USR1", grace_s=60)
    assert (result["signal"], result["exited"]) == ("SIGUSR1", True)


async def test_a_hang_and_a_stray_child(succeeds, board, workspace):
    shutil.copy(PROJECT / "native/examples/deadlock.c", workspace)
    hung = await succeeds("deploy_and_run", target=board, source="deadlock.c", stop_on_deadlock=True)
    assert (hung["outcome"], hung["diagnosis"]["findings"][0]["kind"]) == ("deadlock", "deadlock")
    assert hung["diagnosis"]["stacks"]
    run = await succeeds(
        "deploy_and_run", target="local", source=write_program(workspace, "if (!fork()) pause();")
    )
    assert (run["outcome"], len(run["warnings"])) == ("exited", 1)


async def test_saved_files_open_as_json(project):
    rows = [f"{7:8} {tid:3} {'pump':28}  10r MUTEX          (0x10) 7-0{3 - tid} #0" for tid in (1, 2)]
    (project / "threads.txt").write_text("\n".join(rows))
    (project / "log.txt").write_text(log_line(100, "up"))
    (project / "other.txt").write_text("Dear colleague,\n")
    for name, status, shape in [
        ("threads", 0, "OpenedPidin"),
        ("log", 0, "OpenedLog"),
        ("other", 1, "failure"),
    ]:
        ended, out, _ = await run_cli(project, "open", f"{name}.txt", "--json")
        assert (ended, breaches(json.loads(out), shape)) == (status, []), out
    assert json.loads(out)["error"]["code"] == "unrecognised_file"


async def test_an_action(succeeds, host, board):
    host.configuration.actions[board] = {"greet": ["echo", "hi"]}
    assert (await succeeds("target_action", name=board, action="greet"))["stdout"] == "hi\n"


async def test_the_fault_tools(succeeds, workspace, fuse):
    (device := workspace / "sensor").write_text("21\n")
    source = write_program(workspace, "char text[8]; return read(open(argv[1], O_RDONLY), text, 8) != 3;")
    program = {"target": "local", "source": source, "args": [str(device)]}
    run = await succeeds(
        "deploy_and_run", **program, faults={"path": str(device), "scenario": "on read do eof"}
    )
    assert (run["exit_code"], run["faults"]["injected"][0]["action"]) == (1, "eof")
    await succeeds("faults", action="report", trace=run["faults"]["trace"])
    await succeeds("fault_sweep", **program, path=str(device), budget_s=0.1)


async def test_the_pairing_tools(succeeds, agent, workbench, screen_client):
    asked = await agent("ask_human", question="Which?", choices=["this", "that"], background=True)
    following = asyncio.create_task(succeeds("operation", id=asked["id"], wait_s=60))
    [question_id] = await until(lambda: list(workbench.timeline.state.questions))
    await screen_client.control(Answer(question_id, "that"))
    answered = (await following)["result"]
    assert (answered["answer"], breaches(answered, "ask_human")) == ("that", [])
    assert (await succeeds("session_events"))["screen_attached"]
