"""The paths, folders and globs of `files`."""

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.runs.input_files import expand_files
from tests.builds.projects import write
from tests.support.programs import write_program

NAMES = (
    "data/a.json", "data/b.json", "data/c.txt", "data/.d.json", "data/deep/e.json", "data/.old/f.json",
    "case[1].txt", "case1.txt", "set[2]/g.txt",
)  # fmt: skip


@pytest.fixture
def tree(host, workspace, tmp_path):
    write(workspace, {name: name for name in NAMES})
    (tmp_path / "outside.json").write_text("")
    (workspace / "data/outside.json").symlink_to(tmp_path / "outside.json")
    (workspace / "data/gone.json").symlink_to("nowhere")
    (workspace / "data/deep/loop").symlink_to("..")
    return host.workspace


@pytest.mark.parametrize(
    ("given", "places"),
    [
        (["data/*.json"], "data/a.json data/b.json"),
        (["./data/?.txt", "data/[a].json"], "data/c.txt data/a.json"),
        (["**/*.json"], "data/a.json data/b.json data/deep/e.json"),
        (["data/**"], "data/a.json data/b.json data/c.txt data/deep/e.json"),
        (["d*/deep", "data/deep/e.json"], "data/deep/e.json"),
        (["case[1].txt"], "case[1].txt"),
        (["set[2]/*.txt"], "set[2]/g.txt"),
        (["{root}/data/a.*"], "data/a.json"),
    ],
)
def test_matches_keep_their_places(tree, given, places):
    found = expand_files(tree, [text.format(root=tree.root) for text in given])
    assert {name: path.read_text() for name, path in found.items()} == {name: name for name in places.split()}


def test_the_name_of_a_glob_is_a_folder(tree):
    assert list(expand_files(tree, {"in": "data/**/[ae].json"})) == ["in/a.json", "in/deep/e.json"]


@pytest.mark.parametrize(
    ("given", "code", "said"),
    [
        (["data/*.xml"], "file_not_found", "the glob data/*.xml matches nothing"),
        (["absent/*"], "file_not_found", "matches nothing"),
        (["data/out*"], "file_not_found", "matches nothing"),
        (["*/../../*"], "file_not_found", "matches nothing"),
        (["../*.json"], "path_not_allowed", "outside the workspace"),
        (["data/.old/*"], "path_not_allowed", "hidden"),
        ({"in": "data/*.txt", "in/c.txt": "case1.txt"}, "invalid_argument", "would both be in/c.txt"),
        (["*"], "invalid_argument", "over 5 files"),
    ],
)
def test_what_cannot_be_sent_is_refused(tree, given, code, said):
    with pytest.raises(WorkbenchError) as raised:
        expand_files(tree, given, limit=5)
    assert raised.value.code == code and said in raised.value.message


async def test_an_approval_covers_what_matched(ask, approve, tree, workspace):
    source = write_program(workspace, 'execlp("sh", "sh", "-c", "cat data/*", NULL);')
    task, request = await ask("deploy_and_run", target="local", source=source, files=["data/*.json"])
    assert dict(request.plan.facts)["Uploads"] == "data/a.json, data/b.json"
    write(workspace, {"data/later.json": "later"})
    await approve(request)
    again = await approve.asked_again(task, request)
    assert "data/later.json" in again.plan.inputs
    await approve(again)
    assert (await task)["stdout"] == "data/a.jsondata/b.jsonlater"
