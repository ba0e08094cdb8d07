"""A program and its services, read as one stream."""

import os
from contextlib import aclosing

from qnx_workbench.model.runs import OutputChunk, with_services
from qnx_workbench.model.streams import OUTPUT
from qnx_workbench.session.clients.remote import RemoteClient
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.history import load_history
from tests.support.programs import run_program, write_program

TOKEN = "k7Qm2xVb9Lw4"
# It prints each line that is written to the FIFO in its first argument, with no newline.
SPEAKER = """char line[99]; FILE *in = fopen(argv[1], "r+"); puts("up");
    while (fgets(line, 99, in)) { if (*line == '.') return 0; write(1, line, strlen(line) - 1); }"""


async def converse(client, folder, turns):
    """Has a program and two copies of it say `turns`, each once the last is read. Returns the key."""
    pipes = {name: folder / f"{name}.fifo" for name in ("speaker", "speaker-2", "speaker-3")}
    for pipe in pipes.values():
        os.mkfifo(pipe)
    source = write_program(folder, SPEAKER, "speaker")
    main, *services = ({"source": source, "args": [str(pipe)]} for pipe in pipes.values())
    services = [service | {"ready": {"output": "up"}} for service in services]
    run = main | {"target": "local", "services": services, "env": {"API_TOKEN": TOKEN}}
    run_id = (await client.call("run_start", run))["run_id"]
    key, cursor = with_services(run_id), 0
    while cursor < 3:
        cursor = (await client.read(OUTPUT, key, cursor)).cursor
    for name, text in turns:
        pipes[name].write_text(f"{text}\n")
        batch = await client.read(OUTPUT, key, cursor, wait_s=60)
        assert list(batch.items) == [OutputChunk(stream="stdout", text=text, program=name)]
        cursor = batch.cursor
    await client.call("run_stop", {"target": "local", "run_id": run_id})
    return key


# More chunks lie between the token's pieces than masking looks back over.
TURNS = [
    turn
    for at in range(0, len(TOKEN), 3)
    for turn in [("speaker", TOKEN[at : at + 3]), *[("speaker-2", "tick;"), ("speaker-3", "tock;")] * 10]
]
ORDER = ["speaker-2", "speaker-3", "speaker", *(name for name, _ in TURNS)]


def said_by(name, chunks):
    return "".join(chunk.text for chunk in chunks if chunk.program == name)


def check_masked(chunks):
    assert [chunk.program for chunk in chunks] == ORDER
    assert said_by("speaker-2", chunks) == "up\n" + "tick;" * 40
    assert "<redacted>" in said_by("speaker", chunks) and TOKEN[-6:] not in said_by("speaker", chunks)


async def test_it_is_in_order_live_and_masked_in_a_replay(screen_client, workbench, workspace):
    key = await converse(screen_client, workspace, TURNS)
    assert said_by("speaker", (await screen_client.read(OUTPUT, key, 0)).items) == f"up\n{TOKEN}"
    await workbench.journal.flush(with_streams=True)
    history = load_history(workbench.journal.path, None, workbench_running=True)
    check_masked((await ReplayClient(workbench.journal.path, history).read(OUTPUT, key, 0, wait_s=0)).items)


async def test_a_joined_screen_reads_it_and_a_watcher_gets_it_masked(serve, project):
    await serve()
    screen, watcher = RemoteClient(str(project), "screen"), RemoteClient(str(project), "watch:colleague")
    async with aclosing(screen), aclosing(watcher):
        await screen.connect()
        await watcher.connect()
        key = await converse(screen, project, TURNS)
        check_masked([(await watcher.read(OUTPUT, key, at, limit=1)).items[0] for at in range(len(ORDER))])


async def test_a_run_with_no_services_fills_no_second_stream(person, screen_client, workspace):
    run_id = (await run_program(person, workspace, 'puts("alone");'))["run_id"]
    assert (await screen_client.read(OUTPUT, run_id, 0)).items == [
        OutputChunk(stream="stdout", text="alone\n")
    ]
    assert (await screen_client.read(OUTPUT, with_services(run_id), 0, wait_s=0)).items == []
