"""Small C programs for tests of runs."""

import shutil

from tests.support.needs import PROJECT

HEADERS = "".join(
    f"#include <{name}.h>\n"
    for name in (
        "assert", "fcntl", "pthread", "signal", "stdio", "stdlib", "string", "unistd",
        "sys/mman", "sys/slog2", "sys/wait",
    )
)  # fmt: skip


def write_program(workspace, body, name="program", *, before=""):
    """A source whose `main` is `body`, all of it on the returned file's line `MAIN_LINE`."""
    main = (
        f"int main(int argc, char **argv) {{ setvbuf(stdout, 0, _IOLBF, 0); {' '.join(body.splitlines())} }}"
    )
    (workspace / f"{name}.c").write_text(
        f"#define _GNU_SOURCE\n{HEADERS}{' '.join(before.splitlines())}\n{main}\n"
    )
    return f"{name}.c"


MAIN_LINE = HEADERS.count("\n") + 3


def copy_example(workspace, name):
    shutil.copy(PROJECT / f"native/examples/{name}.c", workspace)
    return f"{name}.c"


def line_with(workspace, source, text, nth=0):
    return [n for n, line in enumerate((workspace / source).read_text().splitlines(), 1) if text in line][nth]


async def run_program(
    caller, workspace, body, *, before="", target="local", tool="deploy_and_run", **arguments
):
    result = await caller(
        tool, target=target, source=write_program(workspace, body, before=before), **arguments
    )
    assert result["ok"], result
    return result


async def poll_to_the_end(caller, started):
    """The last poll, with all of standard output as `everything`."""
    everything, offset = "", 0
    while True:
        run = {"target": started["target"], "run_id": started["run_id"]}
        poll = await caller("run_poll", **run, stdout_offset=offset, wait_s=10)
        assert poll["ok"], poll
        everything, offset = everything + poll["stdout"], poll["stdout_next"]
        if poll["state"] != "running" and not poll["more_output"]:
            return poll | {"everything": everything}


def write_plain(workspace, body, name="plain.c"):
    """A source whose `main` is `body`, and which leaves the buffering of its output alone."""
    extra = "#include <iostream>\n" if name.endswith(".cpp") else "#define _GNU_SOURCE\n"
    headers = HEADERS.replace("#include <sys/slog2.h>\n", "")
    (workspace / name).write_text(f"{extra}{headers}int main(int argc, char **argv) {{ {body} }}\n")
    return name


def copy_case(workspace, name):
    """One of the programs in a `programs` folder of the tests."""
    (source,) = PROJECT.glob(f"tests/*/programs/{name}")
    shutil.copy(source, workspace)
    return name
