import contextlib

import pytest

from qnx_workbench.workflows.captures import read_capture


@pytest.fixture
def opened(tmp_path):
    with contextlib.ExitStack() as closing:

        def open_saved(content, name="saved"):
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            capture = read_capture(tmp_path / name)
            closing.callback(capture.close)
            return capture

        yield open_saved
