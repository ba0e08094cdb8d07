"""When a service counts as ready."""

import asyncio
import socket

import pytest

from tests.builds.projects import write
from tests.support.needs import need
from tests.support.programs import write_program
from tests.support.waiting import until

SETS_UP = '#include <stdio.h>\nint main(void) { puts("done"); return !fopen("made", "w"); }\n'


@pytest.mark.parametrize(
    ("ready", "is_ready"), [({"output": "done"}, True), ({"path": "made"}, True), ({"path": "other"}, False)]
)
async def test_a_service_that_ends_at_once_is_judged_by_its_sign(
    agent, capabilities, workspace, monkeypatch, ready, is_ready
):
    start = capabilities.runs.start

    async def start_and_await_the_end(*arguments):
        run = await start(*arguments)
        await run.wait_until(lambda: run.ended, 30)
        return run

    monkeypatch.setattr(capabilities.runs, "start", start_and_await_the_end)
    (workspace / "setup.c").write_text(SETS_UP)
    (workspace / "main.c").write_text("int main(void) { return 0; }\n")
    services = [{"source": "setup.c", "ready": ready}]
    result = await agent("deploy_and_run", target="local", source="main.c", services=services)
    assert result["ok"] == is_ready, result
    assert is_ready or "ended before it was ready" in result["error"]["message"]


OWN_BUILDS = {
    "p/word.c": "int word(void)\n{\n#ifdef NDEBUG\n    return 'r';\n#endif\n    return 'd';\n}\n",
    "p/main.c": '#include <stdio.h>\nint word(void);\nint main(void) { printf("%c\\n", word()); }\n',
    "p/Makefile": "main: main.c libword.so\n\t$(CC) $(CFLAGS) -o $@ main.c -L. -lword\n"
    "libword.so: word.c\n\t$(CC) $(CFLAGS) -shared -fPIC -o $@ word.c\n",
}


async def test_programs_of_one_source_each_get_their_own_build(ask, approve, workspace):
    need("make")
    write(workspace, OWN_BUILDS)
    service = {"program": "main", "ready": {"output": "\n"}}
    services = [service | {"build": {"variant": "release", "system": None}}, service]
    run = {"target": "local", "source": "p", "build": {"variant": "debug"}}
    task, request = await ask("deploy_and_run", **run, services=services)
    assert "release" in str(request.plan.facts)
    await approve(request)
    result = await task
    assert [program["stdout"] for program in (result, *result["services"])] == ["d\n", "r\n", "d\n"]


async def test_a_service_that_is_not_built_takes_no_build(agent, workspace):
    services = [{"binary": "server", "build": {"variant": "asan"}}]
    result = await agent("deploy_and_run", target="local", source="a.c", services=services)
    assert result["error"]["message"].startswith("services.0.build: needs a source")


LISTENS = """struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST}, *found;
    if (getaddrinfo(argv[1], argv[2], &hints, &found)) return 2;
    int fd = socket(found->ai_family, SOCK_STREAM, 0);
    if (argc > 3) return connect(fd, found->ai_addr, found->ai_addrlen) || read(fd, &argc, 1);
    if (bind(fd, found->ai_addr, found->ai_addrlen)) { perror("bind"); return 1; }
    usleep(300000); listen(fd, 1);
    for (;;) { int client = accept(fd, 0, 0); puts("client"); close(client); }"""


def listening(workspace, target, address, port):
    source = write_program(workspace, LISTENS)
    write(workspace, {source: (workspace / source).read_text().replace("\n", "\n#include <netdb.h>\n", 1)})
    service = {"source": source, "args": [address, str(port)], "ready": {"port": port}}
    build = {"ldflags": [] if target == "local" else ["-lsocket"]}
    return {
        "target": target,
        "source": source,
        "build": build,
        "args": [address, str(port), "connect"],
        "services": [service],
    }


@pytest.fixture(params=["linux", pytest.param("qnx", marks=pytest.mark.sshd)])
def target(request):
    return request.getfixturevalue("qnx_target") if request.param == "qnx" else "local"


@pytest.mark.parametrize(("family", "address"), [(socket.AF_INET, "127.0.0.2"), (socket.AF_INET6, "::1")])
async def test_a_port_is_awaited_without_a_connection(agent, workspace, target, family, address):
    with socket.create_server((address, 0), family=family) as free:
        port = free.getsockname()[1]
    result = await agent("deploy_and_run", **listening(workspace, target, address, port))
    assert (result["exit_code"], result["services"][0]["stdout"]) == (0, "client\n")


async def test_the_port_of_another_process_is_no_sign(agent, workspace, target):
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        error = (await agent("deploy_and_run", **listening(workspace, target, "127.0.0.1", port)))["error"]
    assert f"another process was already listening on port {port}" in error["message"]


async def test_nor_is_one_that_another_process_opens_meanwhile(agent, capabilities, workspace):
    with socket.socket() as other:
        other.bind(("127.0.0.1", 0))
        service = {"source": write_program(workspace, "pause();", "idle")}
        service["ready"] = {"port": other.getsockname()[1], "timeout_s": 1}
        run = asyncio.ensure_future(
            agent("deploy_and_run", target="local", source="idle.c", services=[service])
        )
        await until(lambda: capabilities.runs.started_pids("local"))
        other.listen()
        assert "did not listen on port" in (await run)["error"]["message"]


async def test_a_qnx_without_netstat_says_so(agent, workspace, qnx_target, qnx_userland):
    qnx_userland.install("netstat", "#!/bin/sh\necho 'netstat: not found' >&2; exit 127\n")
    error = (await agent("deploy_and_run", **listening(workspace, qnx_target, "127.0.0.1", 9)))["error"]
    assert error["code"] == "tool_missing" and "`output`" in error["hint"]
