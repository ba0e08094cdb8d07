"""Secrets that are written in source code."""

import pytest

from qnx_workbench.session.journal.history import load_history
from qnx_workbench.session.journal.json_lines import as_json_lines
from qnx_workbench.session.journal.markdown import as_markdown_lines
from qnx_workbench.session.secrets.in_sources import SourceMask
from tests.support.needs import need
from tests.support.ring import RIGHT, attempts_of, try_versions


@pytest.mark.parametrize(
    ("path", "line"),
    [
        ("a.h", '#define API_KEY "§"'),
        ("a.c", 'static const char password[] = "§"; /* the lab\'s */'),
        ("a.c", 'config->auth_token = "§";'),
        ("a.c", 'setenv("DB_PASSWORD", "§", 1);'),
        ("a.c", 'connect_to("postgres://admin:§@lab/db");'),
        ("a.c", 'get("https://lab/api?token=§&page=2");'),
        ("a.cpp", 'std::string client_secret{"§"};'),
        ("Makefile", 'CFLAGS += -DAPI_KEY=\\"§\\" -Wall'),
        ("Makefile", "DEPLOY_TOKEN := §"),
        ("CMakeLists.txt", 'set(ACCESS_KEY "§")'),
        ("a.yaml", "  password: §"),
        ("a.json", '{"secret": "§", "port": 80}'),
        ("a.c", 'static char password[MAX + 1] = "§";'),
        ("a.h", '#define WIFI_PSK "§"'),
        ("a.c", 'header("Authorization: Bearer §");'),
        ("Makefile", "API_TOKEN  = §"),
        ("Makefile", "PASSWORD   := § # the lab's"),
        ("CMakeLists.txt", "set(API_TOKEN §)"),
        ("a.py", "PASSPHRASE = '§'"),
    ],
)
def test_only_the_value_is_masked(path, line):
    assert SourceMask().mask(line.replace("§", "Zq7Kx2Wv9J"), path) == line.replace("§", "<redacted>")


@pytest.mark.parametrize(
    "line",
    [
        'printf("%s", sum == 28 ? "PASS" : "FAILED");',
        'expect(token, "identifier");',
        'puts("bad password "); system("reboot");',
        'fprintf(password_file, "%s\\n", name);',
        "password = read_password(stdin);",
        'const char *key = "sensor_01", *token = "x86_64_linux";',
        '#define TEST_PASS "all passed"',
    ],
)
def test_ordinary_code_stays_as_it_is(line):
    assert SourceMask().mask(line, "a.c") == line


@pytest.mark.parametrize("value", ["correcthorse", "$ecret123", "Tr0ub4dor&3xyz"])
def test_a_password_is_masked_whole_whatever_it_looks_like(value):
    mask = SourceMask().mask
    assert mask(f"password = {value}", "lab.conf") == "password = <redacted>"
    assert mask(f'#define WIFI_PASS "{value}"', "a.h") == '#define WIFI_PASS "<redacted>"'


@pytest.mark.parametrize("line", ["PASSWORD = $(LAB_PASSWORD)", "password=$LAB", "password = ask_for(it)"])
def test_a_setting_that_names_a_variable_stays(line):
    assert SourceMask().mask(line, "Makefile") == line


def test_a_private_key_and_a_token_of_a_known_shape_need_no_name():
    mask, piece = SourceMask().mask, "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7"
    assert mask(f'    "{piece}\\n"', "a.c", has_private_key=True) == '    "<redacted>\\n"'
    assert mask(f'use("ghp_{"a1" * 18}");', "a.c") == 'use("<redacted>");'


async def test_a_file_of_secrets_is_counted_and_not_shown(person, workbench, workspace):
    need("gcc")
    for word in ("correct horse", "battery staple"):
        (workspace / "token.txt").write_text(word)
        await try_versions(person, workspace, RIGHT, files=["token.txt"])
    (file,) = attempts_of(workbench)[1].diff.files
    assert (file.added, file.removed, file.hunks) == (1, 1, "") and "secrets" in file.note


async def test_a_secret_in_an_edit_is_in_no_diff_journal_or_export_even_when_printed(
    person, workbench, workspace
):
    need("gcc")
    more = (
        'const char *api_key = "Zq7Kx2Wv9J";\n__attribute__((destructor)) void say(void) { puts(api_key); }\n'
    )
    _, result = await try_versions(person, workspace, RIGHT, {"more": more})
    first, second = attempts_of(workbench)
    assert "Zq7Kx2Wv9J" in result["stdout"] and 'api_key = "<redacted>"' in second.diff.files[0].hunks
    await workbench.journal.flush(with_streams=True)
    history = load_history(workbench.journal.path, None)
    compared = await person("attempt_compare", first=first.id, second=second.id)
    assert "Zq7Kx2Wv9J" not in "".join([*as_markdown_lines(history), *as_json_lines(history), str(compared)])
