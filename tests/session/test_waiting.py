"""A call that waits returns before a client's 60 s are up."""

import asyncio

from qnx_workbench.session.calls.schemas import validate_arguments
from qnx_workbench.workflows.runs import polling as run_polling
from tests.support.waiting import until

REQUIRED = {"target": "local", "name": "vm", "run_id": "r-0123456789ab", "id": 1}


async def test_every_wait_of_60_s_is_accepted_and_shortened(workbench):
    waits = {}
    for name, operation in workbench.dispatcher.operations.items():
        fields = operation.arguments.model_fields
        if "wait_s" in fields:
            given = {each: REQUIRED[each] for each, field in fields.items() if field.is_required()}
            waits[name] = [validate_arguments(operation, given | {"wait_s": s}).wait_s for s in (7, 60)]
    assert waits.keys() >= {"operation", "session_events", "run_poll", "logs", "target_console"}
    assert waits == {name: [7, 50] for name in waits}


async def test_a_poll_does_not_outwait_its_client_for_a_slow_explanation(
    agent, capabilities, workspace, monkeypatch
):
    (workspace / "late.c").write_text(
        "#include <unistd.h>\n"
        "int main(int count, char **words) { while (access(words[1], F_OK)) usleep(10000); return 3; }\n"
    )
    conclude, held = capabilities.runs.conclude, []
    monkeypatch.setattr(capabilities.runs, "conclude", lambda *given, **more: held.append((given, more)))
    monkeypatch.setattr(run_polling, "POLL_TIMEOUT_S", 0.1, raising=False)
    run_id = (await agent("run_start", target="local", source="late.c", args=[str(workspace / "go")]))[
        "run_id"
    ]
    (workspace / "go").touch()
    polled = await asyncio.wait_for(agent("run_poll", target="local", run_id=run_id, wait_s=60), 20)
    assert polled["more_output"] and "Poll again" in polled["next_step"]
    await until(lambda: held)
    conclude(*held[0][0], **held[0][1])
    polled = await agent("run_poll", target="local", run_id=run_id)
    assert (polled["more_output"], polled["result"]["exit_code"]) == (False, 3)
