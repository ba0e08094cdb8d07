import subprocess

from qnx_workbench.platforms.slog2.parsing import LIVE, to_entry
from tests.support.needs import PROJECT, need
from tests.support.programs import write_program

SLOG2 = PROJECT / "native/slog2"
REGISTER = """slog2_buffer_t log[2];
slog2_buffer_set_config_t config = {2, "my pump/1", SLOG2_INFO, {{"main", 1}, {"fine detail", 1}}};
if (slog2_register(&config, log, 0)) return 1;"""


def run_logging(workspace, body):
    source = write_program(workspace, REGISTER + body)
    flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", f"-I{SLOG2}"]
    subprocess.run(
        [need("gcc"), *flags, source, SLOG2 / "slog2.c", "-o", "program"], cwd=workspace, check=True
    )
    subprocess.run([workspace / "program"], env={"QNX_WORKBENCH_SLOG2_DIR": workspace}, check=True)
    files = sorted(workspace.glob("*.log*"), reverse=True)
    return [[to_entry(each) for each in LIVE.split(file.read_text().splitlines())] for file in files]


def test_entries_read_back_through_the_slog2info_parser(workspace):
    body = """assert(slog2c(0, 0, SLOG2_INFO, "no default yet") == -1);
    slog2_set_default_buffer(log[1]); slog2f(0, 9, SLOG2_ERROR, "two\\nlines %d\\n", 2);
    slog2c(log[0], 0, SLOG2_DEBUG1, "dropped"); slog2_set_verbosity(log[0], SLOG2_DEBUG1);
    slog2f(log[0], 0, SLOG2_DEBUG1, "%09000d", 0); return 0;"""
    [[first, second]] = run_logging(workspace, body)
    assert (first.process, first.buffer, first.code) == ("my_pump_1", "fine_detail", 9)
    assert (first.severity_name, first.message) == ("error", "two\nlines 2")
    assert (second.severity_name, second.message) == ("debug1", "0" * 4096)


def test_rotation_loses_no_entry(workspace):
    older, newer = run_logging(
        workspace, 'for (int i = 0; i < 2500; i++) slog2f(log[0], 0, 5, "%04000d", i);'
    )
    assert [int(each.message) for each in older + newer] == list(range(2500))
