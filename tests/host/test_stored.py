import os

import pytest

from qnx_workbench.host.link_records import LinkRecords
from qnx_workbench.host.stored import StoredFormat, UnreadableFile
from qnx_workbench.model.builds import Linking

LENIENT, STRICT = (StoredFormat(2, lambda fields: int(fields["count"]), strict) for strict in (False, True))


def test_a_missing_file_is_none_and_an_older_one_is_read(tmp_path):
    path = tmp_path / "new/count.json"
    assert (LENIENT.load(path), STRICT.load(path)) == (None, None)
    StoredFormat(1, dict).save(path, {"count": 3})
    assert (LENIENT.load(path), STRICT.load(path)) == (3, 3)


@pytest.mark.parametrize(
    "text", ["", "[]", "{}", '{"version": "2"}', '{"version": 2}', "[" * 100_000], ids=len
)
def test_a_damaged_file_is_an_error_only_if_asked_and_can_be_replaced(tmp_path, text):
    (path := tmp_path / "count.json").write_text(text)
    assert LENIENT.load(path) is None
    with pytest.raises(UnreadableFile) as raised:
        STRICT.load(path)
    assert raised.value.newer_version is None
    STRICT.save(path, {"count": 1})
    assert STRICT.load(path) == 1


def test_a_newer_file_is_never_overwritten(tmp_path):
    (path := tmp_path / "count.json").write_text(text := '{"version": 3, "count": 9}')
    assert LENIENT.load(path) is None
    LENIENT.save(path, {"count": 1})
    for use in (STRICT.load, lambda path: STRICT.save(path, {"count": 1})):
        with pytest.raises(UnreadableFile, match="newer qnx-workbench"):
            use(path)
    assert path.read_text() == text


def test_a_path_that_is_not_utf_8_is_stored_exactly(tmp_path):
    (binary := tmp_path / "program").touch()
    folder = os.fsdecode(b"/caf\xe9")
    linking = Linking(directory=folder, taken={folder: folder}, searched_folders=(folder,))
    LinkRecords(tmp_path).save(binary, linking)
    assert LinkRecords(tmp_path).load(binary) == linking
