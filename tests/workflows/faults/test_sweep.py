import select
import tempfile
from xml.etree import ElementTree

import pytest

from qnx_workbench.model.events import CrashDetected, RunChanged, SweepChanged
from qnx_workbench.runs.records import KEPT_FINISHED
from tests.support.mcp_clients import run_cli
from tests.support.programs import write_program

CARELESS = """#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
int main(int argc, char **argv) {
    char line[16] = "";
    int fd = open(argv[1], O_RDONLY);
    if (fd >= 0 && read(fd, line, 15) > 0)
        *strchr(line, ';') = 0;
}
"""


@pytest.mark.timeout(600)
async def test_the_sweep_finds_all_three_bugs_and_none_in_the_fixed_program(
    agent, thermostat, tmp_path, fuse
):
    path = str(tmp_path / "sensor")
    result = await agent("fault_sweep", **thermostat(path), path=path, budget_s=500)
    found = {each["scenario"]: each for each in result["failures"]}
    frost, busy, slow = (
        found[f"on read nth=1 do {each}"] for each in ("short 6", "errno EAGAIN", "delay 60000")
    )
    assert (frost["verdict"], "FROST ALARM" in frost["summary"]) == ("output_changed", True)
    assert (busy["verdict"], "status 1" in busy["summary"]) == ("exit_changed", True)
    assert slow["verdict"] == "hung" and any("read_temperature at" in each for each in slow["stack"])
    assert result["untried"] == 0
    assert (
        "on read nth=1 do errno EINTR" in busy["also"] and "on read nth=1 do errno EIO" in result["handled"]
    )
    assert [each["verdict"] for each in result["failures"]].count("hung") == 1

    fixed = await agent(
        "fault_sweep", **thermostat(path, "thermostat_fixed"), path=path, budget_s=500, hang_after_s=30
    )
    assert fixed["failures"] == [] and set(found) <= set(fixed["survived"])
    assert [each["verdict"] for each in fixed["services"]] == ["handled", "recovered", "handled"]


@pytest.mark.timeout(600)
async def test_the_command_reports_a_crash_as_junit(project, fuse):
    (project / "careless.c").write_text(CARELESS)
    (device := project / "device").write_text("value;")
    options = ["--path", device, "--junit", "sweep.xml", "--budget", "500"]
    status, out, progress = await run_cli(project, "faults", "sweep", "careless.c", device, *options)
    assert status == 1 and "CRASHED  on read nth=1 do short 3" in out and "Trial 1 of" in progress
    failure = ElementTree.parse(project / "sweep.xml").find(
        ".//testcase[@name='on read nth=1 do short 3']/failure"
    )
    assert failure.get("type") == "crashed" and "careless.c:9" in failure.text


async def test_the_budget_and_a_path_that_is_never_opened(agent, workspace, fuse):
    (workspace / "careless.c").write_text(CARELESS)
    (device := workspace / "device").write_text("value;")
    arguments = {"target": "local", "source": "careless.c", "path": str(device), "budget_s": 0.001}
    spent = await agent("fault_sweep", **arguments, args=[str(device)])
    assert (spent["survived"], spent["untried"], "budget ran out" in spent["summary"]) == ([], 7, True)
    assert (
        "got no request" in (await agent("fault_sweep", **arguments, args=["elsewhere"]))["error"]["message"]
    )


@pytest.mark.timeout(600)
async def test_the_sweep_sees_the_end_of_long_output_and_a_childs_crash(agent, workspace, fuse):
    (device := workspace / "device").write_text("value;")
    body = """for (int i = 0; i < 9000; i++) puts("warming up the sensor");
    char line[16] = ""; int fd = open(argv[1], O_RDONLY);
    if (fd < 0) { if (!fork()) abort(); wait(0); return 0; }
    read(fd, line, 15); printf("read %s\\n", line);"""
    program = {"source": write_program(workspace, body), "args": [str(device)]}
    result = await agent("fault_sweep", target="local", path=str(device), budget_s=500, **program)
    verdicts = {
        scenario: each["verdict"]
        for each in result["failures"]
        for scenario in (each["scenario"], *each.get("also", ()))
    }
    assert verdicts["on read nth=1 do short 3"] == "output_changed"
    assert {verdict for scenario, verdict in verdicts.items() if "open nth=1 do errno" in scenario} == {
        "crashed"
    }


LOGGER = """int fd = open("records", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (fd < 0) { perror("open"); return 2; }
    for (int i = 0; i < 4; i++) {
        char line[32]; int length = sprintf(line, "%d: pid %d\\n", i, getpid());
        for (int done = 0; done < length;) {
            int count = write(fd, line + done, length - done);
            if (MENDED && count < 0) { perror("write"); return 1; }
            done = MENDED ? done + count : length;
        }
    }
    if (close(fd) < 0 && MENDED) { perror("close"); return 1; }
    puts("saved");"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("is_mended", "lost_by"), [(0, ["write", "close"]), (1, [])])
async def test_a_logger_that_ignores_results_loses_data(agent, workspace, fuse, is_mended, lost_by):
    source = write_program(workspace, LOGGER.replace("MENDED", str(is_mended)))
    result = await agent("fault_sweep", target="local", source=source, path="records", budget_s=500)
    assert [(each["verdict"], each["scenario"].split()[1]) for each in result["failures"]] == [
        ("data_lost", op) for op in lost_by
    ]
    assert "on open nth=1 do errno EIO" in result["handled"]


HEATER = """char setting[8] = "", line[16]; int in = open(argv[1], O_RDONLY);
    int out = open(argv[2], O_WRONLY | O_NOCTTY);
    read(in, setting, 4);
    for (int i = 0; i < 2; i++) write(out, line, sprintf(line, "set%d=%s;", i, setting));"""


@pytest.mark.timeout(600)
@pytest.mark.parametrize("real_writes", [False, True])
async def test_the_real_driver_gets_only_whole_writes_of_a_clean_run(
    agent, workspace, serial_port, fuse, real_writes
):
    driver, heater = serial_port
    (settings := workspace / "settings").write_text("21.5")
    paths = [str(settings), heater]
    program = {"target": "local", "source": write_program(workspace, HEATER), "args": paths}
    result = await agent("fault_sweep", **program, path=paths, budget_s=500, real_writes=real_writes)
    lost = {each["path"] for each in result["failures"] if each["verdict"] == "data_lost"}
    assert lost == set(paths)
    with open(heater, "wb", buffering=0) as port:
        port.write(b"END")
    got = b""
    while not got.endswith(b"END") and select.select([driver], [], [], 60)[0]:
        got += driver.read(65536)
    foreign = got.replace(b"set0=21.5;", b"").replace(b"set1=21.5;", b"")
    assert len(got) > 100 and (foreign != b"END") == real_writes


@pytest.mark.timeout(600)
@pytest.mark.parametrize("asks", [False, True])
async def test_a_wrong_value_is_seen_among_readings_that_differ_each_run(
    agent, workspace, tmp_path, fuse, asks
):
    """A program that only listens gets the recorded input. One that asks is compared with a reference run."""
    path = str(tmp_path / "meter")
    meter = """int ours, theirs; char byte; struct termios raw = {0};
    cfmakeraw(&raw); openpty(&ours, &theirs, 0, &raw, 0);
    unlink(argv[1]); symlink(ttyname(theirs), argv[1]); puts("ready");
    if (ASKS) read(ours, &byte, 1);
    dprintf(ours, "%d.125\\n", 100000 + getpid()); pause();"""
    client = """char line[64] = ""; int fd = open(argv[1], O_RDWR | O_NOCTTY);
    if (ASKS) write(fd, "?", 1);
    read(fd, line, 63); printf("level %.3f\\n", atof(line));"""
    sources = [
        write_program(workspace, body.replace("ASKS", str(int(asks))), name)
        for name, body in (("meter", meter), ("client", client))
    ]
    (workspace / sources[0]).write_text("#include <pty.h>\n" + (workspace / sources[0]).read_text())
    service = {"source": sources[0], "args": [path], "ready": {"output": "ready"}}
    program = {"target": "local", "source": sources[1], "args": [path], "services": [service], "path": path}
    cut, late = [
        await agent("fault_sweep", **program, scenario=f"on read do {fault}")
        for fault in ("short 3", "delay 1")
    ]
    assert [each["verdict"] for each in cut["failures"]] == ["output_changed"]
    assert (late["survived"], late.get("notes")) == (["on read do delay 1"], None)


@pytest.mark.timeout(600)
async def test_a_hang_names_the_thread_in_the_faulted_call(agent, workspace, serial_port, fuse):
    driver, path = serial_port
    driver.write(b"x" * 100)
    before = """static void *listen_to(void *path) { char byte;
    return (void *)read(open(path, O_RDONLY | O_NOCTTY), &byte, 1); }"""
    body = "pthread_t thread; pthread_create(&thread, 0, listen_to, argv[1]); pthread_join(thread, 0);"
    program = {"source": write_program(workspace, body, before=before), "args": [path], "path": path}
    result = await agent(
        "fault_sweep", target="local", **program, scenario="on read do delay 600000", hang_after_s=3
    )
    (hung,) = result["failures"]
    assert "never came back from its read, in listen_to" in hung["summary"]
    assert hung["accept"] == "hung in listen_to: on read do delay 600000"


@pytest.mark.timeout(600)
async def test_a_bugs_run_outlasts_later_runs_and_its_trial_can_be_run_again(
    agent, person, workspace, fuse, events
):
    (workspace / "careless.c").write_text(CARELESS)
    (device := workspace / "device").write_text("value;")
    program = {"target": "local", "source": "careless.c", "args": [str(device)]}
    (bug,) = (await agent("fault_sweep", **program, path=str(device), budget_s=500))["failures"]
    assert bug["trials"] > 1
    shown = {each.run.run_id for each in events if isinstance(each, RunChanged)}
    assert shown == {each.id for each in events if isinstance(each, CrashDetected)} == {bug["run_id"]}
    device.write_text("no end")
    for _ in range(KEPT_FINISHED + 1):
        await agent("deploy_and_run", **program)
    polled = await agent("run_poll", target="local", run_id=bug["run_id"])
    assert polled["crash"]["user_frame"]["line"] == 9 and "short 3" in polled["summary"]

    device.write_text("value;")
    (workspace / "careless.c").write_text(CARELESS.replace("*strchr(line, ';') = 0;", "return 0;"))
    states = [each.sweep for each in events if isinstance(each, SweepChanged)]
    assert [len(state.failures) for state in (states[0], states[-1])] == [0, 1] and states[-2].doing
    await person("rerun_trial", sweep=states[-1].id, scenario=bug["scenario"])
    last = [each.sweep for each in events if isinstance(each, SweepChanged)][-1]
    assert [(each.scenario, each.verdict) for each in last.reruns] == [(bug["scenario"], "survived")]


@pytest.mark.timeout(600)
async def test_the_command_fails_only_on_a_bug_that_is_not_accepted(project, fuse):
    (project / "careless.c").write_text(CARELESS)
    (device := project / "device").write_text("value;")

    async def sweep(*options):
        arguments = ("careless.c", device, "--path", device, "--budget", "500", "--accepted", "known")
        return (await run_cli(project, "faults", "sweep", *arguments, *options))[:2]

    assert (await sweep("--accept"))[0] == 0
    status, out = await sweep()
    assert (
        status == 0 and "No new bug" in out and "accepted  crashed in main: on read nth=1 do short 3" in out
    )
    (project / "careless.c").write_text(
        CARELESS.replace("    if (fd >= 0 &&", "    if (fd < 0) __builtin_trap();\n    if (")
    )
    status, out = await sweep()
    assert status == 1 and "CRASHED  on open nth=1" in out and "1 new bug" in out


async def test_a_program_that_never_ends_is_told_of_stop_after(agent, workspace, fuse):
    body = "char byte; for (int fd = open(argv[1], O_RDONLY);; usleep(10000)) read(fd, &byte, 1);"
    program = {"target": "local", "source": write_program(workspace, body), "args": ["/dev/zero"]}
    refused = await agent("fault_sweep", **program, path="/dev/zero", timeout_s=1)
    assert "stop_after" in refused["error"]["hint"]


WAITS = {
    "poll": "poll(&(struct pollfd){fd, POLLIN, 0}, 1, LIMIT)",
    "select": "(FD_SET(fd, &set), select(fd + 1, &set, 0, 0, LIMIT < 0 ? 0 : &(struct timeval){0, 9000}))",
    "epoll": "epoll_wait(queue, &event, 1, LIMIT)",
}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(("limit", "verdicts"), [(-1, ["hung"]), (100, [])])
@pytest.mark.parametrize("call", WAITS)
async def test_only_a_wait_with_no_time_limit_is_a_hang(agent, workspace, fuse, call, limit, verdicts):
    body = f"""int fd = open(argv[1], O_RDWR), queue = epoll_create(1); fd_set set = {{0}};
    struct epoll_event event = {{EPOLLIN}}; if (argc > 2) epoll_ctl(queue, EPOLL_CTL_ADD, fd, &event);
    while ({WAITS[call].replace("LIMIT", str(limit))} < 1) continue;"""
    source = workspace / write_program(workspace, body)
    source.write_text(f"#include <poll.h>\n#include <sys/epoll.h>\n{source.read_text()}")
    program = {"target": "local", "source": source.name, "args": ["/dev/zero", *["add"] * (call == "epoll")]}
    result = await agent(
        "fault_sweep", **program, path="/dev/zero", scenario="on poll nth=1 do delay 600000", hang_after_s=2
    )
    assert [each["verdict"] for each in result["failures"]] == verdicts
    assert len(result["survived"]) == 1 - len(verdicts)


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("scenario", "verdict", "told"),
    [
        ("on read nth=2 do errno EIO", "data_lost", "to got 4 bytes less"),
        ("on read do short 3", "output_changed", "it wrote: abc"),
    ],
)
async def test_a_copy_that_is_silently_wrong_is_a_bug(agent, workspace, fuse, scenario, verdict, told):
    (source := workspace / "from").write_text("abcdefgh")
    body = """char data[4] = "....";
    int in = open(argv[1], O_RDONLY), out = open("to", O_WRONLY | O_CREAT, 0644);
    while (read(in, data, 4) > 0) if (write(out, data, 4) != 4) return 1;"""
    program = {"target": "local", "source": write_program(workspace, body), "args": [str(source)]}
    (bug,) = (await agent("fault_sweep", **program, path=[str(source), "to"], scenario=scenario))["failures"]
    assert (bug["verdict"], told in bug["summary"]) == (verdict, True)


@pytest.mark.timeout(900)
async def test_a_sweep_on_the_qnx_path_against_the_stand_ins(
    agent, sdp, qnx_userland, sshd_factory, register_sshd, thermostat
):
    with tempfile.TemporaryDirectory(dir="/tmp") as pathspace:
        environment = qnx_userland.environment | {"QNX_STANDIN_PATHSPACE": pathspace}
        target = register_sshd(sshd_factory(path=[qnx_userland.directory], env=environment), "qnx", os="qnx")

        async def sweep(program, **more):
            arguments = thermostat("/dev/sensor", program, target)
            return await agent("fault_sweep", **arguments, path="/dev/sensor", budget_s=800, **more)

        found = await sweep("thermostat", hang_after_s=2)
        verdicts = {each["scenario"].partition(" do ")[2]: each["verdict"] for each in found["failures"]}
        expected = {"short 6": "output_changed", "errno EAGAIN": "exit_changed", "delay 60000": "hung"}
        assert expected.items() <= verdicts.items()
        assert [each["verdict"] for each in found["services"]] == ["handled", "hung", "handled"]
        fixed = await sweep(
            "thermostat_fixed", scenario="on read nth=2 do freeze sensor 300", hang_after_s=60
        )
        assert fixed["services"][0]["verdict"] == "recovered"


@pytest.mark.timeout(600)
async def test_a_file_that_the_program_rewrites_is_left_whole(agent, workspace, fuse):
    (settings := workspace / "settings").write_text("serial=A17\n")
    body = """char text[64]; int length = read(open(argv[1], O_RDONLY), text, 64);
    if (length <= 0) return 1;
    int out = open(argv[1], O_WRONLY | O_TRUNC); return write(out, text, length) != length;"""
    program = {"target": "local", "source": write_program(workspace, body), "args": [str(settings)]}
    result = await agent("fault_sweep", **program, path=str(settings), budget_s=500)
    assert "on write nth=1 do errno ENOSPC" in result["handled"] and settings.read_text() == "serial=A17\n"


@pytest.mark.timeout(600)
async def test_accepting_one_lost_write_does_not_accept_another(agent, workspace, fuse):
    async def sweep(check, **more):
        body = f"""int fd = open("log", O_WRONLY | O_CREAT, 0644); if (fd < 0) return 1;
        write(fd, "debug\\n", 6); if (write(fd, "balance\\n", 8) != 8 && {check}) return 1;"""
        return await agent(
            "fault_sweep", target="local", source=write_program(workspace, body), path="log", **more
        )

    (workspace / "known").write_text("\n".join(each["accept"] for each in (await sweep(1))["failures"]))
    (bug,) = (await sweep(0, accepted="known"))["failures"]
    assert bug["accept"] == 'data_lost in "balance": on write nth=2 do errno EIO'


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("telling", "is_bug"),
    [
        ('printf("position error %d mm\\n", atoi(text))', True),
        ('printf("pulse %d ms\\n", atoi(text))', True),
        ('dprintf(log, "level,%d\\n", atoi(text))', True),
        ('printf("rx %d: %s\\n", count, text)', False),
    ],
)
async def test_the_words_of_a_line_do_not_hide_its_wrong_value(agent, workspace, fuse, telling, is_bug):
    (device := workspace / "device").write_text("2575")
    body = f"""char text[8] = ""; int log = open("log", O_WRONLY | O_CREAT, 0644); write(log, "start\\n", 6);
    int count = read(open(argv[1], O_RDONLY), text, 4); {telling};"""
    program = {"target": "local", "source": write_program(workspace, body), "args": [str(device)]}
    result = await agent("fault_sweep", **program, path=[str(device), "log"], scenario="on read do short 3")
    assert [each["verdict"] for each in result["failures"]] == ["output_changed"] * is_bug


async def test_a_file_that_is_renamed_cannot_be_swept(agent, workspace, fuse):
    body = """close(open("new", O_WRONLY | O_CREAT, 0644));
    if (rename("new", "old")) { perror(""); return 1; }"""
    result = await agent("fault_sweep", target="local", source=write_program(workspace, body), path="new")
    assert "Linux refuses to rename" in result["error"]["message"]
