"""Choosing data for commands, and mirroring it on a target."""

import os
import subprocess
from pathlib import Path

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.trees import data
from qnx_workbench.runs.trees.data import Command, choose_data
from qnx_workbench.runs.trees.sending import TreeFile
from qnx_workbench.runs.trees.tree import TreeContents, open_tree
from tests.support.waiting import until


def lay_out(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(name)


def program_saying(path, *texts):
    path.parent.mkdir(parents=True, exist_ok=True)
    code = "int puts(const char *); int main(void) {" + "".join(f'puts("{text}");' for text in texts) + "}"
    subprocess.run(["gcc", "-xc", "-", "-o", path], input=code, text=True, check=True)
    return path


def chosen(host, cwd, *texts):
    root = host.workspace.root
    found = choose_data(host.workspace, root, [Command(root / cwd, list(map(str, texts)))])
    return found, {str(path.relative_to(root)) for path in found.files}


def test_the_top_of_a_project_gives_only_what_is_mentioned_and_its_test_folders(host, workspace):
    wanted = {"in.txt", "case1.ini", "tests/a.json", "tests/certs/server.key", "tests/inputs/parsed.c"}
    private = {"notes.txt", "deploy.key", "docs/plan.md", "tests/.env", "tests/t.c", "tests/t.o", "main.c"}
    private |= {"attestation/device.key", "latest/notes.txt", "metadata/aws_credentials", "data/id_rsa"}
    lay_out(workspace, *wanted, *private)
    program = program_saying(workspace / "out/t", "in.txt", "case%d.ini", "main.c", "missing.txt")
    found, files = chosen(host, ".", program)
    assert files == wanted
    assert list(found.programs) == [program]
    assert not found.compiled_in


def test_paths_are_followed_from_the_working_folder_and_from_arguments(host, workspace):
    wanted = {"build/made.txt", "share/a b.txt", "named.c", "golden/1.out", "abs/x.bin"}
    lay_out(workspace, *wanted, "build/CMakeFiles/x.txt", "build/Makefile", "share/other.txt")
    helper = program_saying(workspace / "tools/helper", "nothing")
    program = program_saying(
        workspace / "build/t", "../share/a b.txt", "../tools/helper", f"{workspace}/abs/"
    )
    found, files = chosen(host, "build", program, "--source=../named.c", workspace / "golden")
    assert files == wanted
    assert list(found.programs) == [program, helper]
    assert found.compiled_in == {program: workspace / "abs"}


def test_scripts_are_followed_through_variables_globs_and_each_other(host, workspace):
    lay_out(workspace, "vectors/a.in", "globbed/b.in", "unrelated/c.in")
    (workspace / "run.sh").write_text('#!/bin/sh\n. "$(dirname "$0")/lib.sh"\nfind "$d/vectors"\n')
    (workspace / "lib.sh").write_text("./helper\n")
    helper = program_saying(workspace / "helper", "nothing")
    found, files = chosen(host, ".", "sh", "-c", f"./run.sh {workspace}/globbed/*.in")
    assert (files, list(found.programs)) == ({"run.sh", "lib.sh", "vectors/a.in", "globbed/b.in"}, [helper])


def test_what_is_over_the_bound_is_named(host, workspace, monkeypatch):
    monkeypatch.setattr(data, "MAX_FOUND_FILES", 1)
    lay_out(workspace, "tests/a.txt", "tests/z.txt")
    found, files = chosen(host, "tests", program_saying(workspace / "t", "z.txt"))
    assert (files, found.left_out) == ({"tests/z.txt"}, [workspace / "tests/a.txt"])


@pytest.fixture
def mirror(capabilities, workspace, tmp_path):
    async def opened(*names, exact=True, link=None, files=None):
        files = files or {workspace / name: TreeFile.of(workspace / name) for name in names}
        contents = TreeContents(
            programs={}, files=files, folders=[workspace / "empty"], copies=tmp_path, link=link
        )
        target = await capabilities.targets.connect("local")
        return open_tree(capabilities.host, capabilities.runs, target, "t", contents, exact=exact)

    return opened


async def test_only_what_differs_is_sent_and_leftovers_go(workbench, mirror, workspace):
    names = ["a", "d/b", "d/é c", "d-e", "gone/f"]
    lay_out(workspace, *names)
    (workspace / "a").write_bytes(os.urandom(700_000))
    async with await mirror(*names) as tree:
        there = Path(tree.path(workspace))
        assert tree.sent.files == 5
        assert (there / "a").read_bytes() == (workspace / "a").read_bytes()
        assert tree.with_target_paths(f"-I{workspace}/d:{workspace}2") == f"-I{there}/d:{workspace}2"
    async with await mirror(*names) as tree:
        assert tree.sent.files == 0
    (workspace / "d/b").write_text("D/B")
    (there / "d-e").write_text("D-E")
    lay_out(there, "left/by/a/test", "d/left")
    async with await mirror(*names[:4]) as tree:
        assert tree.sent.files == 2
    assert {str(path.relative_to(there)) for path in there.rglob("*")} == {*names[:4], "d", "empty"}
    assert [(there / name).read_text() for name in ("d/b", "d-e")] == ["D/B", "d-e"]


async def test_a_file_that_changes_meanwhile_is_not_stored(workbench, mirror, workspace):
    lay_out(workspace, "a")
    files = {workspace / "a": TreeFile.of(workspace / "a")}
    (workspace / "a").write_text("b")
    with pytest.raises(WorkbenchError, match="changed while it was sent"):
        async with await mirror(files=files):
            pass


async def test_a_path_that_the_target_lacks_is_lent_a_link(workbench, mirror, workspace, tmp_path):
    lay_out(workspace, "a")
    place = tmp_path / "no/such/project"
    async with await mirror(files={place / "a": TreeFile.of(workspace / "a")}, link=place):
        assert (place / "a").read_text() == "a"
    await until(lambda: not (tmp_path / "no").exists())
