"""When a service counts as ready."""

import pytest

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
