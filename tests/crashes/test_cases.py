import json

from qnx_workbench.crashes.kept_cores import Case, Cases


def test_a_case_of_the_first_version_opens_whole(tmp_path):
    folder = Cases(tmp_path).folder_for("board", "/a.core")
    folder.mkdir(parents=True)
    stored = {
        "folder": str(folder),
        "core": "/c",
        "at": 5.0,
        "pid": 7,
        "digests": [["/s", "ab"]],
        "stderr": "x",
    }
    (folder / "case.json").write_text(json.dumps({"version": 1, **stored}))
    assert Cases(tmp_path).all() == [Case(**stored | {"digests": (("/s", "ab"),)})]


def test_a_path_that_is_not_utf8_is_kept_exactly(tmp_path):
    case = Case(folder=str(Cases(tmp_path).folder_for("x")), core="/caf\udce9.core", at=1)
    Cases(tmp_path).save(case)
    assert Cases(tmp_path).of_core(case.core) == case


def test_a_case_of_a_later_version_is_left_untouched(tmp_path):
    cases = Cases(tmp_path)
    folder = cases.folder_for("x")
    folder.mkdir(parents=True)
    (folder / "case.json").write_text('{"version": 2}')
    cases.save(Case(folder=str(folder), core="/c", at=1))
    assert cases.all() == [] and (folder / "case.json").read_text() == '{"version": 2}'
