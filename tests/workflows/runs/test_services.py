"""When a service counts as ready."""

import pytest

from tests.builds.projects import write
from tests.support.needs import need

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
