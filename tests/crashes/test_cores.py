"""Compressed, truncated and damaged cores."""

import bz2
import gzip
import random
import struct
import tracemalloc

import pytest

from qnx_workbench.crashes.cores import decompress, read_core
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.workflows.saved_files.opening import is_core
from tests.crashes.making import compile_program, dump, report_on
from tests.support.qnx_cores import program_headers, rewrite_as_qnx


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    (folder / "small.c").write_text("int main(void) { *(volatile int *)8 = 1; }\n")
    binary = compile_program(folder / "small.c")
    rewrite_as_qnx(dump(binary, core=folder / "linux"), folder / "qnx")
    return binary


@pytest.fixture(params=["linux", "qnx"])
def image(small, request):
    return small.with_name(request.param).read_bytes()


def error_of(path):
    with pytest.raises(WorkbenchError) as raised:
        read_core(path)
    assert raised.value.hint
    return raised.value


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress])
async def test_a_compressed_core_is_read_whatever_its_name(capabilities, small, image, tmp_path, pack):
    (tmp_path / "saved.txt").write_bytes(pack(image, 1))
    assert is_core(tmp_path / "saved.txt") and not is_core(small)
    report = await capabilities.core_reader.open_file(tmp_path / "saved.txt", small)
    assert (report.fault_address, report.user_frame.function) == ("0x8", "main")


def test_a_gzip_bomb_stops_at_the_cap_and_leaves_nothing(tmp_path):
    (tmp_path / "bomb").write_bytes(gzip.compress(bytes(1 << 20)) * 4096)
    with pytest.raises(WorkbenchError) as raised:
        decompress(tmp_path / "bomb", tmp_path / "core", 4 << 20)
    assert raised.value.code == "core_too_large"
    assert [path.name for path in tmp_path.iterdir()] == ["bomb"]


async def test_a_truncated_gzip_says_so(capabilities, image, tmp_path):
    (tmp_path / "core.gz").write_bytes(gzip.compress(image, 1)[:-500])
    with pytest.raises(WorkbenchError, match="compressed, but damaged or cut short"):
        await capabilities.core_reader.open_file(tmp_path / "core.gz", None)


def test_every_truncation_is_named(image, tmp_path):
    needed = max(header[2] + header[5] for header in program_headers(image))
    for size in (0, 4, 20, 64, 300, 5000, needed // 2, needed - 1):
        (tmp_path / "core").write_bytes(image[:size])
        error = error_of(tmp_path / "core")
        assert error.code == "unrecognised_file"
        assert any(word in error.message for word in ("empty", "cut short", "truncated"))


def test_other_files_are_told_apart(small, image, tmp_path):
    assert "not a core" in error_of(small).message
    (tmp_path / "arm32").write_bytes(image[:4] + b"\1" + image[5:])
    assert error_of(tmp_path / "arm32").code == "unsupported"


def damage(image, seed):
    """Overwrites a few words of the headers, the notes, and the first page of each mapping."""
    generator, data, segments = random.Random(seed), bytearray(image), program_headers(image)
    regions = [(16, 48 + 56 * len(segments))]
    regions += [
        (header[2], min(header[5], 1024 if header[0] == 1 else 4096)) for header in segments if header[5]
    ]
    regions += [(header[2], header[5]) for header in segments if header[0] == 4] * len(segments)
    for _ in range(generator.randint(1, 12)):
        start, length = generator.choice(regions)
        value = generator.choice([0, 1, 0x7FFFFFFF, 0xFFFFFFFF, generator.getrandbits(32)])
        struct.pack_into("<I", data, start + generator.randrange(length - 4) // 4 * 4, value)
    return data


def test_damage_gives_facts_or_a_clear_error_in_bounded_memory(image, tmp_path):
    refused, peak, core = 0, 0, tmp_path / "core"
    for seed in range(150):
        core.write_bytes(damage(image, seed))
        tracemalloc.start()
        try:
            assert read_core(core).threads
        except WorkbenchError as error:
            assert error.code in ("unrecognised_file", "unsupported")
            refused += 1
        finally:
            peak = max(peak, tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
    assert 0 < refused < 150
    assert peak < 16 << 20


async def test_damage_that_reaches_gdb_ends_in_a_report_or_an_error(capabilities, small, image, tmp_path):
    outcomes = set()
    for seed in range(8):
        (tmp_path / "core").write_bytes(damage(image, seed))
        try:
            outcomes.add((await report_on(capabilities, tmp_path / "core", small)).provenance.verified)
        except WorkbenchError as error:
            outcomes.add(error.code)
    assert True in outcomes
    assert outcomes <= {True, "unrecognised_file", "unsupported", "core_mismatch", "gdb_failed"}
