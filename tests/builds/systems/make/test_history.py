import json
from pathlib import Path

from qnx_workbench.builds.systems.make.history import History, Maker

STORED = {
    "version": 2,
    "made": {"/p/app": [1700, 16, "8.0:0123456789abcdef", "all tool"]},
    "untouched": {"8.0:0123456789abcdef all tool": ["/p/vendor.a"]},
    "outside_outputs": [],
    "is_unfinished": True,
    "target_settings": None,
    "target_goals": None,
}


def test_a_stored_history_is_read_and_written_back_unchanged(tmp_path):
    History(tmp_path, None, Path("/p")).save()
    (file,) = (tmp_path / "make").iterdir()
    file.write_text(json.dumps(STORED))
    history, maker = History(tmp_path, None, Path("/p")), Maker("8.0:0123456789abcdef", "all tool")
    assert history.maker_of(Path("/p/app"), (1700, 16)) == maker
    assert history.maker_of(Path("/p/app"), (1701, 16)) is None
    assert history.untouched_by(maker) == {Path("/p/vendor.a")}
    history.save()
    assert json.loads(file.read_text()) == STORED
