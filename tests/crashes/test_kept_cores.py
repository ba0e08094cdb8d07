import json

from qnx_workbench.crashes.kept_cores import KeptCore, KeptCores


def test_a_kept_core_of_the_first_version_opens_whole(tmp_path):
    folder = KeptCores(tmp_path).folder_for("board", "/a.core")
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
    assert KeptCores(tmp_path).all() == [KeptCore(**stored | {"digests": (("/s", "ab"),)})]


def test_a_path_that_is_not_utf8_is_kept_exactly(tmp_path):
    kept = KeptCore(folder=str(KeptCores(tmp_path).folder_for("x")), core="/caf\udce9.core", at=1)
    KeptCores(tmp_path).save(kept)
    assert KeptCores(tmp_path).of_core(kept.core) == kept


def test_a_kept_core_of_a_later_version_is_left_untouched(tmp_path):
    cores = KeptCores(tmp_path)
    folder = cores.folder_for("x")
    folder.mkdir(parents=True)
    (folder / "case.json").write_text('{"version": 2}')
    cores.save(KeptCore(folder=str(folder), core="/c", at=1))
    assert cores.all() == [] and (folder / "case.json").read_text() == '{"version": 2}'
