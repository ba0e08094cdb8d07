"""Secrets stay out of the journal and the exports, however the workbench cuts or encodes them."""

import base64
import json
import re
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qnx_workbench.model.runs import OutputChunk
from qnx_workbench.model.streams import CONSOLE, OUTPUT
from qnx_workbench.session.clients.replay import ReplayClient
from qnx_workbench.session.journal.history import load_history
from qnx_workbench.session.journal.json_lines import as_json_lines
from qnx_workbench.session.journal.markdown import as_markdown_lines
from qnx_workbench.session.secrets.known import MASK, Secrets
from tests.support.programs import poll_to_the_end, run_program

TOKEN = "Zq7Kx2Wv9Jm4Rb8Ty3Hn6Gd5Pf"
PRINT_TOKEN = 'const char *token = getenv("API_TOKEN");'


async def recorded(workbench):
    """The journal's files and both exports."""
    await workbench.journal.flush(with_streams=True)
    history = load_history(workbench.journal.path, None, workbench_running=True)
    files = workbench.journal.path.parent.glob("journal.sqlite*")
    journal = b"".join(path.read_bytes() for path in files).decode(errors="replace")
    return "\n".join([journal, *as_markdown_lines(history), *as_json_lines(history)])


async def replayed(workbench, kind, key):
    await workbench.journal.flush(with_streams=True)
    history = load_history(workbench.journal.path, None, workbench_running=True)
    return (await ReplayClient(workbench.journal.path, history).read(kind, key, 0, wait_s=0)).items


def pieces_in(text, secret=TOKEN, length=5):
    pieces = (secret[at : at + length] for at in range(len(secret) - length + 1))
    return [piece for piece in pieces if piece.isalnum() and piece in text]


def knowing(**env):
    secrets = Secrets()
    secrets.learn({"env": env})
    return secrets


async def test_a_crash_shows_no_secret_that_gdb_escapes_repeats_cuts_or_lists(agent, workbench, workspace):
    env = {
        "QUOTED_TOKEN": 'Xa1Yb"Zc2Wd\\Ve3Uf',
        "FOREIGN_TOKEN": "Mg4NhéPi5Qj\tRk6Sl",
        "REPEATED_TOKEN": "Tm7Un" + "x" * 30 + "Vo8Wp",
        "API_TOKEN": TOKEN,
    }
    body = f"""{PRINT_TOKEN} char *quoted = getenv("QUOTED_TOKEN"), *foreign = getenv("FOREIGN_TOKEN");
    char repeated[64] = "", array[32] = "", late[400] = ""; char *pointer = late;
    strcpy(repeated, getenv("REPEATED_TOKEN")); strcpy(array, token);
    for (int i = 0; i < 185; i++) late[i] = '0' + i % 10;
    strcat(late, token); return *(volatile int *)0 + !quoted + !foreign + !pointer;"""
    result = await run_program(agent, workspace, body, env=env)
    listed = await agent(
        "get_crash", target="local", run_id=result["run_id"], expressions=["array", "pointer"], members=True
    )
    assert "Xa1Yb" in str(result["crash"]) and TOKEN[:10] in listed["values"][1]["value"]
    assert "90 'Z'" in str(listed["values"][0]["members"])
    text = await recorded(workbench)
    assert "0123456789" in text and "113 'q'" not in text
    assert not [piece for secret in env.values() for piece in pieces_in(text, secret)]


async def test_probes_and_stops_show_no_secret(agent, person, workbench, workspace, capabilities):
    body = f"""{PRINT_TOKEN} char array[32] = ""; strcpy(array, token); show(array); return 0;"""
    given = {"before": "static void show(char *text) {}", "env": {"API_TOKEN": TOKEN}}
    probes = [{"at": "show", "expressions": ["text", "*text@26"]}]
    probed = await run_program(agent, workspace, body, probes=probes, **given)
    started = await run_program(agent, workspace, body, tool="run_start", breakpoints=["show"], **given)
    looked = await agent("debug", target="local", watch=["text"], frame=1, expressions=["array"])
    (session,) = (each.view.id for each in capabilities.sessions.open)
    opened = await person("debug_read", session=session, thread=started["pid"], frame=1, expression="array")
    for shown in (probed["probes"], started["stop"], looked["values"], opened):
        assert TOKEN in str(shown)
    await agent("debug", target="local", action="continue")
    text = await recorded(workbench)
    assert "DebugChanged" in text and not pieces_in(text) and "113 'q'" not in text


@pytest.mark.parametrize("before", [0, 30])
async def test_a_vector_of_a_secrets_characters_is_masked_whole_or_cut(agent, workbench, workspace, before):
    (workspace / "keys.cpp").write_text(
        f"""#include <string>\n#include <vector>\nint main() {{
        std::string text = std::string({before}, '.') + getenv("API_TOKEN");
        std::vector<char> plain(text.begin(), text.end());
        std::vector<unsigned char> bytes(text.begin(), text.end());
        return *(volatile int *)0; }}"""
    )
    env = {"API_TOKEN": f"{TOKEN[:8]}é'\"{TOKEN[8:]}"}
    started = await agent("run_start", target="local", source="keys.cpp", env=env, breakpoints=["keys.cpp:7"])
    for _ in range(2):
        ended = await agent("debug", target="local", action="continue")
    piece = "113 'q', 55 '7', 75 'K'"
    shown = json.dumps([started["stop"], ended["crash"]])
    assert piece in shown and piece not in (text := await recorded(workbench))
    assert "DebugChanged" in text and "87 'W'" not in text


@pytest.mark.parametrize("column", [190, 990, 1010, 1976])
async def test_output_shows_no_secret_that_straddles_a_cut(agent, workbench, workspace, column):
    """Those of a summary's quote, of the timeline's copy, and of the runner."""
    body = f"""{PRINT_TOKEN} printf("%0{column}d%s%03000d\\n", 1, token, 2);
    fprintf(stderr, "%0{column}d%s%01010d", 3, token, 4); return 1;"""
    limit = {"max_output_kb": 1} if column == 1010 else {}
    await run_program(agent, workspace, body, env={"API_TOKEN": TOKEN}, **limit)
    text = await recorded(workbench)
    assert "0000000000" in text and not pieces_in(text)


async def test_pages_of_run_poll_show_no_secret_cut_or_in_base64(agent, workbench, workspace):
    body = f'{PRINT_TOKEN} printf("\\xff%01010d%s\\xff\\n", 1, token); return 0;'
    started = await run_program(agent, workspace, body, tool="run_start", env={"API_TOKEN": TOKEN})
    await poll_to_the_end(agent, started)
    whole = await agent("run_poll", target="local", run_id=started["run_id"])
    assert TOKEN.encode() in base64.b64decode(whole["stdout_base64"])
    for offset in (0, 1024):
        await agent("run_poll", target="local", run_id=started["run_id"], stdout_offset=offset, max_kb=1)
    text = await recorded(workbench)
    encoded = re.findall(r'"stdout_base64": "([\w+/=]+)', text)
    assert not pieces_in(text + "".join(base64.b64decode(each).decode("latin-1") for each in encoded))


async def test_a_macros_value_and_a_urls_password_are_masked_alone(agent, workbench, workspace):
    result = await run_program(
        agent,
        workspace,
        'puts(API_KEY); puts("Lw4@Nc7/Qs1"); printf("%.15s\\n", strchr(argv[1] + 9, 58) + 1); return 0;',
        build={"cflags": ["-g", f'-DAPI_KEY="{TOKEN}"']},
        args=["postgres://pump:Lw4%40Nc7%2FQs1@db/readings"],
    )
    assert result["stdout"] == f"{TOKEN}\nLw4@Nc7/Qs1\nLw4%40Nc7%2FQs1\n"
    text = await recorded(workbench)
    assert "@db/readings" in text and not pieces_in(text) and "Nc7" not in text


@pytest.mark.parametrize("size", [1, 3, 7])
async def test_a_secret_that_arrives_in_chunks_is_masked_in_the_replay(agent, workbench, host, size):
    await agent("no_such_tool", env={"API_TOKEN": TOKEN})
    line = f"login {TOKEN} accepted\n"
    for at in range(0, len(line), size):
        chunks = [
            OutputChunk(stream="stdout", text=line[at : at + size]),
            OutputChunk(stream="stderr", text="."),
        ]
        host.streams.get(OUTPUT, "run").append(chunks)
        host.streams.get(CONSOLE, "vm").append([chunks[0].text])
    await agent("no_such_tool")
    output = [chunk.text for chunk in await replayed(workbench, OUTPUT, "run") if chunk.stream == "stdout"]
    for chunks in (output, await replayed(workbench, CONSOLE, "vm")):
        assert re.fullmatch(f"login (Z|Zq|Zq7)?{MASK} accepted\n", "".join(chunks))


async def test_output_that_the_journal_leaves_out_is_marked(agent, workbench, host):
    host.streams.get(OUTPUT, "run").append([OutputChunk(stream="stdout", text="line\n")] * 1200)
    await agent("no_such_tool")
    assert "too much in this second" in (await replayed(workbench, OUTPUT, "run"))[-1].text


async def test_the_markdown_export_has_a_programs_last_words(agent, workbench, workspace):
    body = 'for (int i = 0; i < 9000; i++) puts("chatter"); printf("last %s\\n", "words"); return 0;'
    await run_program(agent, workspace, body, max_output_kb=128)
    await workbench.journal.flush()
    history = load_history(workbench.journal.path, None, workbench_running=True)
    assert "chatter\nlast words" in "\n".join(as_markdown_lines(history))


@pytest.mark.parametrize(
    ("arguments", "text", "masked"),
    [
        ({"make_args": ["CFLAGS=-O2 -DAPI_KEY='\"k3y-v4lue\"' -g"]}, "-O2 k3y-v4lue", f"-O2 {MASK}"),
        ({"cflags": ['-DAPI_KEY=\\"k3y-v4lue\\"']}, "got k3y-v4lue", f"got {MASK}"),
        ({"cache": {"API_KEY:STRING": "k3y-v4lue"}}, "got k3y-v4lue", f"got {MASK}"),
        ({"args": ["redis://:p@ss-w0rd@cache"]}, "got p@ss-w0rd", f"got {MASK}"),
        ({"args": ["mqtt://pump:abc@broker"]}, "abc pump:abc@", f"abc pump:{MASK}@"),
        ({"args": ["https://api/v1?id=7&token=k3y-v4lue"]}, "7 k3y-v4lue", f"7 {MASK}"),
        ({"args": ["--password", "abc"]}, "abc --password abc", f"abc --password {MASK}"),
        ({"env": {"DB_PASS": "a b"}}, "a b DB_PASS='a b'", f"a b DB_PASS='{MASK}'"),
        ({"env": {"PRIVATE_KEY": "first-line\nsecond-line"}}, "log: second-line\r\n", f"log: {MASK}\r\n"),
    ],
)
def test_a_secret_is_found_wherever_a_call_gives_it(arguments, text, masked):
    secrets = Secrets()
    secrets.learn(arguments)
    assert secrets.mask(text) == masked


@pytest.mark.parametrize(
    "encode", [json.dumps, repr, shlex.quote, lambda text: shlex.quote(shlex.quote(text))]
)
def test_quoting_hides_no_secret(encode):
    secret = "Xa1Yb'Zc2Wd\"Ve3Uf\\Tg4Shé"
    assert not pieces_in(knowing(API_TOKEN=secret).mask(f"ran {encode(secret)}"), secret)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(
    secret=st.text("ABCDEFGHJK.\"'é", min_size=6, max_size=40).filter(lambda text: text[0].isalpha()),
    cut=st.integers(0, 40),
    mark=st.sampled_from(["…", '"...', "… 9 more characters …", "\n[... 9 bytes left out ...]\n", None]),
)
def test_no_cut_leaves_four_characters_of_a_secret(secret, cut, mark):
    start, end = f"one {secret[:cut]}", f"{secret[cut:]} two"
    value = {"summary": start + mark + end} if mark else {"stdout": start, "stdout_tail": end}
    masked = " ".join(knowing(API_TOKEN=secret).mask(value).values())
    assert masked.startswith("one ") and masked.endswith(" two")
    assert not re.search("[A-Ké]{4}", masked)


def test_names_and_paths_that_only_resemble_a_secret_stay_readable():
    secrets = knowing(API_TOKEN="thermostat-key-123", TOKEN_FILE="/home/pump/project/token.txt")
    plain = {"target": "thermostat", "file": "/home/pump/project/main.c", "stdout": "the key is set\n"}
    assert secrets.mask(plain) == plain
