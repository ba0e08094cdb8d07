import asyncio
import base64
import hashlib
import os
import random
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.runs.remote_files import MAX_UNASKED_BYTES, upload
from tests.crashes.making import compile_program
from tests.support.needs import lacking
from tests.support.programs import MAIN_LINE, run_program, write_program
from tests.support.waiting import executable_of, is_alive, until

ECHO = 'for (int i = 1; i < argc; i++) printf("%s|", argv[i]); printf("%s", getenv("ODD")); return 3;'
ODD = ["$(touch x)", "'single' \"double\"", "*", "two\nlines", "\u2028", "", "-x", "a=b", "\\n"]
SCATTER = """for (int i = 0; i < 3; i++) if (fork() == 0) { setsid(); signal(SIGTERM, SIG_IGN);
    if (fork()) _exit(0); printf("%d\\n", getpid()); close(1); close(2); pause(); } pause();"""


@pytest.fixture(params=["local", "ssh", "non-root"])
def target(request, sshd_factory, register_sshd):
    if request.param == "local":
        return "local"
    return register_sshd(sshd_factory(user="non-root") if request.param == "non-root" else sshd_factory())


async def built(agent, workspace, body, name="program"):
    result = await agent("build", target="local", path=write_program(workspace, body, name))
    return result["artifacts"][0]["path"]


async def started_run(capabilities, target="local"):
    return await until(
        lambda: next((run for run in capabilities.runs.running_on(target) if run.record.pid), None)
    )


async def test_arguments_arrive_unchanged_and_a_crash_is_found(agent, workspace, target):
    result = await run_program(agent, workspace, ECHO, target=target, args=ODD, env={"ODD": "$HOME;\n"})
    assert result["stdout"] == "".join(f"{each}|" for each in ODD) + "$HOME;\n"
    assert (result["outcome"], result["exit_code"], result["warnings"]) == ("exited", 3, [])

    result = await run_program(agent, workspace, "int *nowhere = 0; return nowhere[2];", target=target)
    crash = result["crash"]
    assert (crash["user_frame"]["line"], crash["fault_address"]) == (MAIN_LINE, "0x8")
    assert crash["provenance"]["verified"]


async def test_source_to_backtrace_with_no_compiler_on_the_host(
    agent, workspace, sshd_factory, register_sshd, tmp_path, monkeypatch
):
    target = register_sshd(sshd_factory(user="non-root"))
    (tools := tmp_path / "tools").mkdir()
    (tools / "gdb").symlink_to(shutil.which("gdb"))
    monkeypatch.setenv("PATH", str(tools))
    result = await run_program(agent, workspace, "int answer = 42; abort();", target=target)
    frame = result["crash"]["user_frame"]
    assert (frame["fullname"], frame["line"]) == (str(workspace / "program.c"), MAIN_LINE)
    assert {"name": "answer", "type": "int", "value": "42", "arg": False} in frame["locals"]


async def test_output_streams_before_the_end_and_a_cancelled_call_leaves_nothing(
    agent, capabilities, workspace, target
):
    call = asyncio.create_task(run_program(agent, workspace, SCATTER, target=target))
    run = await started_run(capabilities, target)
    stream = capabilities.host.streams.get(OUTPUT, run.id)
    await until(lambda: "".join(each.text for each in stream.read().items).count("\n") == 3)
    pids = [run.record.pid, *map(int, run.output["stdout"].head.split())]
    call.cancel()
    await asyncio.wait([call])
    await until(lambda: run.concluded)
    assert (run.record.outcome, run.record.result.group_clean) == ("stopped", True)
    assert not any(map(is_alive, pids))


async def test_fifty_timed_out_runs_that_fork_and_setsid_leave_no_process(agent, workspace):
    binary = await built(agent, workspace, SCATTER.replace("i < 3", "i < 1"))
    results = []
    for _ in range(5):
        calls = (agent("deploy_and_run", target="local", binary=binary, timeout_s=0.4) for _ in range(10))
        results += await asyncio.gather(*calls)
    assert {(each["outcome"], each["group_clean"]) for each in results} == {("timeout", True)}
    assert any(each["stdout"] for each in results)
    survivors = [
        each for each in Path("/proc").glob("[0-9]*") if executable_of(each.name) == results[0]["remote_path"]
    ]
    assert survivors == []


async def test_children_left_by_a_program_that_exits_are_killed(agent, workspace):
    result = await run_program(
        agent, workspace, 'int p = fork(); if (!p) { setsid(); pause(); } printf("%d", p);'
    )
    assert not is_alive(int(result["stdout"]))
    assert result["group_clean"] and "left 1 of its child processes" in result["warnings"][0]["error"]


async def test_eight_crashes_of_one_name_at_once_share_a_connection(agent, workspace, sshd, ssh_target):
    body = 'int mine = atoi(argv[1]); creat(argv[1], 0600); char name[2] = "0"; '
    body += "for (; *name < '8'; ++*name) while (access(name, F_OK)) usleep(1000); abort();"
    run = {"target": ssh_target, "binary": await built(agent, workspace, body), "cwd": str(sshd.tmp)}
    results = await asyncio.gather(*(agent("deploy_and_run", **run, args=[str(n)]) for n in range(8)))
    for number, result in enumerate(results):
        values = {each["name"]: each["value"] for each in result["crash"]["user_frame"]["locals"]}
        assert (values["mine"], result["crash"]["provenance"]["core_pid"]) == (str(number), result["pid"])
    assert sshd.logins == 1


async def test_output_is_capped_and_its_exact_bytes_stay_available(agent, workspace):
    body = 'fputs("\\xff\\x1b]52;c\\xe2\\x82\\xac", stderr);'
    body += "for (int i = 0; i < 300000; i++) putchar(65); return 0;"
    result = await run_program(agent, workspace, body, max_output_kb=1)
    assert (result["stdout"], result["stdout_bytes"], result["stdout_truncated"]) == (
        "A" * 1024,
        300000,
        True,
    )
    poll = await agent("run_poll", target="local", run_id=result["run_id"])
    assert base64.b64decode(poll["stderr_base64"]) == b"\xff\x1b]52;c\xe2\x82\xac"


async def test_files_input_and_fetch(agent, workspace, ssh_target):
    (workspace / "data").mkdir()
    (workspace / "data/in put.txt").write_text("from a file,")
    (workspace / "data/.secret").write_text("hidden")
    body = """FILE *in = fopen("data/in put.txt", "r"), *out = fopen("out.txt", "w"); int c;
    while ((c = getc(in)) != EOF) putc(c, out); while ((c = getchar()) != EOF) putc(c, out);
    return access("data/.secret", F_OK) == 0;"""
    arguments = {"files": ["data"], "stdin": " from stdin", "fetch": ["out.txt", "absent"]}
    result = await run_program(agent, workspace, body, target=ssh_target, **arguments)
    written, absent = result["fetched"]
    assert result["exit_code"] == 0
    assert written["text"] == Path(written["local_path"]).read_text() == "from a file, from stdin"
    assert absent["error"]["code"] == "file_not_found"
    assert not (workspace / "out.txt").exists()


async def test_the_projects_own_libraries_go_with_the_program(agent, workspace, sshd_factory, register_sshd):
    (workspace / "lib").mkdir()
    (workspace / "lib/gear.c").write_text("int shift(int *gear)\n{\n    return *gear;\n}\n")
    (workspace / "main.c").write_text("int shift(int *);\nint main(void) { return shift(0); }\n")
    library = [
        "gcc",
        "-g",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libgear.so.1",
        "lib/gear.c",
        "-o",
        "lib/libgear.so.1.0",
    ]
    subprocess.run(library, cwd=workspace, check=True)
    (workspace / "lib/libgear.so.1").symlink_to("libgear.so.1.0")
    subprocess.run(["gcc", "-g", "main.c", "lib/libgear.so.1", "-o", "app"], cwd=workspace, check=True)
    result = await agent("deploy_and_run", target=register_sshd(sshd_factory(user="non-root")), binary="app")
    assert (result["crash"]["faulting_frame"]["function"], result["crash"]["faulting_frame"]["line"]) == (
        "shift",
        3,
    )


async def test_a_service_that_crashes_is_reported_with_the_program(agent, workspace):
    crash_on_cue = """dprintf(creat("pid", 0600), "%d", getpid()); puts("up");
    while (access("go", F_OK)) usleep(1000); abort();"""
    outlive_it = """int pid; fscanf(fopen("pid", "r"), "%d", &pid); creat("go", 0600);
    while (kill(pid, 0) == 0) usleep(1000); return 0;"""
    service = write_program(workspace, crash_on_cue, "driver")
    services = [
        {"source": service, "ready": {"output": "up"}},
        {"source": write_program(workspace, "pause();", "idle")},
    ]
    result = await run_program(agent, workspace, outlive_it, services=services)
    driver, idle = result["services"]
    assert (driver["outcome"], driver["stdout"], driver["crash"]["signal_name"]) == (
        "crashed",
        "up\n",
        "SIGABRT",
    )
    assert idle["outcome"] == "stopped" and not is_alive(idle["pid"])
    assert "The service driver crashed" in result["summary"]


@pytest.mark.parametrize(
    ("body", "said"),
    [("pause();", "did not create never"), ('fputs("no device", stderr); return 1;', "no device")],
)
async def test_a_service_that_is_never_ready_stops_the_call(agent, capabilities, workspace, body, said):
    services = [
        {"source": write_program(workspace, body, "driver"), "ready": {"path": "never", "timeout_s": 1}}
    ]
    result = await agent(
        "deploy_and_run", target="local", source=write_program(workspace, ""), services=services
    )
    assert result["error"]["code"] == "deploy_failed" and said in result["error"]["message"]
    assert [each.program for each in capabilities.runs.records()] == ["driver"]
    assert not is_alive(result["error"]["details"]["service"]["pid"])


async def test_a_cut_link_ends_an_attached_run_and_the_next_one_works(
    agent, capabilities, workspace, sshd, ssh_target
):
    call = asyncio.create_task(run_program(agent, workspace, "pause();", target=ssh_target))
    run = await started_run(capabilities, ssh_target)
    sshd.cut()
    result = await call
    assert (result["outcome"], result["disconnected"], result["group_clean"]) == ("stopped", True, False)
    await until(lambda: not is_alive(run.record.pid))
    assert (await run_program(agent, workspace, "return 0;", target=ssh_target))["exit_code"] == 0


async def test_a_killed_runner_takes_its_program_with_it(agent, capabilities, workspace):
    call = asyncio.create_task(run_program(agent, workspace, "pause();"))
    run = await started_run(capabilities)
    os.kill(run.record.runner_pid, signal.SIGKILL)
    assert (await call)["outcome"] == "stopped"
    await until(lambda: not is_alive(run.record.pid))


async def test_other_endings(agent, workspace):
    result = await run_program(agent, workspace, "raise(SIGUSR1);")
    assert (result["outcome"], result["signal_name"], result["core_path"]) == ("killed", "SIGUSR1", None)
    result = await run_program(agent, workspace, "return 0;", cwd=f"{workspace}/absent")
    assert result["outcome"] == "exec_failed" and "cannot enter" in result["exec_error"]
    result = await run_program(agent, workspace, "abort();", env={"QNX_WORKBENCH_UNTRACED": "1"})
    assert (result["outcome"], result["dumper"]) == ("crashed", "unavailable")
    assert result["crash_error"]["code"] == "core_not_found"


async def test_a_handler_that_raises_again_keeps_the_fault_address(agent, workspace):
    before = "void again(int number) { signal(number, SIG_DFL); raise(number); }"
    result = await run_program(agent, workspace, "signal(SIGSEGV, again); *(int *)0x44 = 1;", before=before)
    assert result["crash"]["fault_address"] == "0x44"


async def test_both_sides_are_pruned_and_what_vanished_is_uploaded_again(agent, capabilities, workspace):
    run = {"target": "local", "binary": await built(agent, workspace, "return 0;")}
    for _ in range(45):
        result = await agent("deploy_and_run", **run)
    scratch = Path((await capabilities.targets.connect("local")).scratch)
    await until(lambda: len(list((scratch / "runs").iterdir())) == 20)
    await until(lambda: len(list((capabilities.host.locations.session / "runs").iterdir())) == 40)
    for folder in ("apps", "bin"):
        shutil.rmtree(scratch / folder)
        assert (await agent("deploy_and_run", **run))["exit_code"] == 0
    assert Path(result["remote_path"]).exists()


async def test_remote_binary(agent, workspace, sshd, ssh_target, monkeypatch):
    monkeypatch.setenv("QNX_MCP_REMOTE_BINARY_ROOTS", str(sshd.tmp))
    shutil.copy(await built(agent, workspace, 'puts("installed"); return 0;'), sshd.tmp / "app")
    shutil.copy("/bin/sh", sshd.tmp / "sh")
    (sshd.tmp / "alias").symlink_to("/bin/true")
    (sshd.tmp / "script").write_text("#!/bin/sh\necho from a shell\n")
    result = await agent("deploy_and_run", target=ssh_target, remote_binary=f"{sshd.tmp}/app")
    assert (result["stdout"], result["remote_binary"], result["binary"]) == ("installed\n", True, None)
    refusals = {"sh": "path_not_allowed", "alias": "path_not_allowed", "script": "not_a_qnx_binary"}
    for name, code in (refusals | {"absent": "file_not_found", "../home": "invalid_argument"}).items():
        result = await agent("deploy_and_run", target=ssh_target, remote_binary=f"{sshd.tmp}/{name}")
        assert result["error"]["code"] == code, name


async def test_run_as(agent, workspace, sshd, ssh_target, monkeypatch):
    monkeypatch.setenv("QNX_MCP_RUN_AS", "4242:4243")
    (workspace / "input").write_text("")
    sshd.directory.chmod(0o755)
    body = 'printf("%d %d %d", getuid(), getgid(), open("input", O_RDWR) > 0 && creat("new", 0600) > 0);'
    body += "fflush(0); abort();"
    result = await agent(
        "deploy_and_run", target=ssh_target, source=write_program(workspace, body), files=["input"]
    )
    if sshd.uid != 0:
        assert result["error"]["code"] == "config_error"
        return
    assert (result["stdout"], result["run_as"]) == ("4242 4243 1", {"uid": 4242, "gid": 4243})
    assert result["crash"]["user_frame"]["line"] == MAIN_LINE


async def test_a_binary_for_another_machine_is_refused(agent, workspace):
    other = "aarch64le" if os.uname().machine == "x86_64" else "x86_64"
    build = await agent("build", path=write_program(workspace, ""), os="linux", arch=other)
    binary = build["artifacts"][0]["path"] if build["ok"] else lacking("there is no cross compiler")
    assert (await agent("deploy_and_run", target="local", binary=binary))["error"]["code"] == "arch_mismatch"
    assert (await agent("deploy_and_run", target="local", binary="program.c"))["error"][
        "code"
    ] == "not_a_qnx_binary"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ({}, "invalid_argument"),
        ({"source": "a.c", "binary": "a"}, "invalid_argument"),
        ({"binary": "absent"}, "file_not_found"),
        ({"binary": "/bin/true"}, "path_not_allowed"),
        ({"remote_binary": "/bin/true"}, "path_not_allowed"),
        ({"remote_binary": "/tmp/outside-the-workspace"}, "path_not_allowed"),
        ({"source": "a.c", "cwd": "/etc"}, "path_not_allowed"),
        ({"source": "a.c", "args": ["a\0b"]}, "invalid_argument"),
        ({"source": "a.c", "args": ["x" * 70000]}, "invalid_argument"),
        ({"source": "a.c", "env": {"A=B": "c"}}, "invalid_argument"),
        ({"source": "a.c", "fetch": ["../.spool"]}, "invalid_argument"),
        ({"source": "a.c", "files": {"../x": "a.c"}}, "invalid_argument"),
        ({"source": "a.c", "files": ["/etc/passwd"]}, "path_not_allowed"),
        ({"source": "a.c", "services": [{}]}, "invalid_argument"),
        ({"launch": "absent"}, "invalid_argument"),
    ],
)
async def test_bad_input_runs_nothing(agent, capabilities, workspace, arguments, code):
    write_program(workspace, "", "a")
    error = (await agent("deploy_and_run", target="local", **arguments))["error"]
    assert (error["code"], bool(error["hint"]), capabilities.runs.records()) == (code, True, [])


async def test_the_card_shows_the_whole_command_and_a_changed_input_changes_the_plan(ask, workspace):
    source = write_program(workspace, "return 0;")
    arguments = {
        "target": "local",
        "source": source,
        "args": ["a b"],
        "env": {"MODE": "x"},
        "files": ["input"],
    }
    plans = []
    for text in ("one", "two"):
        (workspace / "input").write_text(text)
        _, request = await ask("deploy_and_run", **arguments)
        plans.append(request.plan)
    assert dict(plans[0].facts)["Command"] == "MODE=x program 'a b'"
    assert plans[0].facts == plans[1].facts and plans[0].inputs["input"] != plans[1].inputs["input"]


async def test_a_run_on_a_frozen_link_can_be_cancelled_and_dies_when_the_link_does(
    agent, capabilities, workspace, sshd, ssh_target, monkeypatch
):
    monkeypatch.setattr("qnx_workbench.runs.live.KILL_TIMEOUT_S", 0.2)
    call = asyncio.create_task(run_program(agent, workspace, "pause();", target=ssh_target))
    run = await started_run(capabilities, ssh_target)
    sshd.freeze()
    call.cancel()
    await until(lambda: run.concluded)
    assert (
        not run.record.result.group_clean and "could not be confirmed" in run.record.result.warnings[0].error
    )
    sshd.cut()
    await until(lambda: not is_alive(run.record.pid))


@pytest.mark.parametrize("size", [0, MAX_UNASKED_BYTES, MAX_UNASKED_BYTES + 1, 3 << 20])
async def test_an_upload_arrives_whole_and_leaves_a_file_that_is_there(
    capabilities, workspace, ssh_target, size
):
    channel = capabilities.runs.channel(await capabilities.targets.connect(ssh_target))
    data, remote = random.Random(size).randbytes(size), Path(channel.target.scratch, "data")
    (workspace / "data").write_bytes(data)
    arguments = (channel, str(remote), hashlib.sha256(data).hexdigest(), workspace / "data", 0o644)
    await upload(*arguments)
    stored = remote.stat().st_ino
    await upload(*arguments)
    assert (remote.read_bytes(), remote.stat().st_ino) == (data, stored)
    with pytest.raises(WorkbenchError, match="not what was announced"):
        await upload(channel, str(remote), "0" * 64, workspace / "data", 0o644)
    assert remote.read_bytes() == data


@pytest.mark.parametrize("first", ["deploy_and_run", "run_start"])
async def test_sources_are_kept_by_the_time_of_the_first_result(agent, workspace, first):
    source = workspace / "program.c"
    source.write_text("void abort(void);\nint main(int argc, char **argv) { if (argc > 1) abort(); }\n")
    run = {"target": "local", "binary": compile_program(source).name}
    assert (await agent(first, **run))["ok"]
    source.write_text("edited\n")
    crash = (await agent("deploy_and_run", **run, args=["fail"]))["crash"]
    assert any("abort()" in line["text"] for line in crash["user_frame"]["source"] if line["current"])
