import bz2
import gzip
import lzma
import os
import threading
from functools import partial

import pytest
from xopen import xopen

from qnx_workbench.host.text_files import open_text
from qnx_workbench.model.errors import WorkbenchError

TEXT = "21 °C, насос 😀\nstalled\n"
PACKERS = {"plain": bytes, "gzip": partial(gzip.compress, mtime=0), "bz2": bz2.compress, "xz": lzma.compress}


def read(path):
    with open_text(path) as file:
        return file.read()


@pytest.mark.parametrize("packer", PACKERS)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_content_decides_and_not_the_name(tmp_path, packer, encoding):
    (path := tmp_path / "log.zst").write_bytes(PACKERS[packer](f"\ufeff{TEXT}".encode(encoding)))
    assert read(path) == TEXT


def test_zstd(tmp_path):
    with xopen(tmp_path / "log", "wb", format="zst", threads=0) as file:
        file.write(TEXT.encode())
    assert read(tmp_path / "log") == TEXT


@pytest.mark.parametrize(
    ("saved", "text"),
    [
        (b"", ""),
        (b"seed 1\n#\xe9\n", "seed 1\n#\ufffd\n"),
        (b"\0\xfe" + TEXT.encode(), "\0\ufffd" + TEXT),
        (TEXT.encode("utf-16") + b"\n", TEXT + "\ufffd"),
    ],
)
def test_a_stray_byte_spoils_only_itself(tmp_path, saved, text):
    (tmp_path / "log").write_bytes(saved)
    assert read(tmp_path / "log") == text


def test_a_plain_file_is_not_copied(tmp_path):
    (path := tmp_path / "log").write_text(TEXT)
    with open_text(path) as file:
        assert os.path.samestat(os.fstat(file.fileno()), path.stat())


@pytest.mark.parametrize("packer", ["plain", "gzip"])
def test_a_pipe_is_read_once(tmp_path, packer):
    os.mkfifo(pipe := tmp_path / "pipe")
    writer = threading.Thread(target=pipe.write_bytes, args=[PACKERS[packer](TEXT.encode())], daemon=True)
    writer.start()
    assert read(pipe) == TEXT
    writer.join()


@pytest.mark.parametrize("packer", ["gzip", "bz2", "xz"])
@pytest.mark.parametrize("tail", [b"", b"\xff" * 200], ids=["cut short", "damaged"])
def test_a_broken_archive_is_refused(tmp_path, packer, tail):
    (tmp_path / "log").write_bytes(PACKERS[packer](TEXT.encode())[:20] + tail)
    with pytest.raises(WorkbenchError, match="damaged or cut short"):
        read(tmp_path / "log")
