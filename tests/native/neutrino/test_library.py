"""The library and its broker, with no workbench, under the sanitizers."""

import copy
import re
import secrets
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support.fixtures.neutrino import CONFORMANCE, NEUTRINO
from tests.support.fixtures.shim import PATIENCE_S, wait_for
from tests.support.needs import PROJECT, need
from tests.support.waiting import processes_naming

pytestmark = pytest.mark.slow

PROGRAMS = PROJECT / "tests/native/programs"
# In a user namespace that may have no other, and with no right to mount.
NO_NAMESPACES = (
    *("unshare", "-Ur", "sh", "-c"),
    'echo 0 > /proc/sys/user/max_user_namespaces; exec setpriv --bounding-set -sys_admin "$@"',
    "sh",
)


def verdicts(run):
    return dict(line.split(": ", 1) for line in run.stdout.splitlines())


def declared_checks(*sources):
    return re.findall(r"^    CHECK\((\w+)\),", "".join(path.read_text() for path in sources), re.MULTILINE)


@pytest.fixture
def conformance(neutrino):
    return neutrino.build("conformance", *sorted(CONFORMANCE.glob("*.c")))


@pytest.fixture
def serve(neutrino, fuse):
    """`serve(*paths)` starts the driver in a world, and returns once it is ready."""
    program, started = neutrino.build("memory-driver", PROGRAMS / "memory_driver.c"), []

    def start(*paths, mode="serve", world=neutrino):
        started.append(driver := world.start(program, mode, *paths))
        assert driver.stdout.readline() == "ready\n"
        return driver

    yield start
    for driver in started:
        driver.kill()
        driver.communicate(timeout=PATIENCE_S)


def shell(world, script):
    run = world.run("sh", "-c", script)
    assert run.stderr == ""
    return run.stdout.splitlines()


def end(world, driver):
    driver.kill()
    wait_for(lambda: not processes_naming(world.world))


@pytest.mark.parametrize("neutrino", ["asan", "tsan"], indirect=True)
def test_every_fact_of_the_conformance_program_holds(neutrino, conformance, fuse):
    run = neutrino.run(conformance)
    assert verdicts(run) == dict.fromkeys(declared_checks(*CONFORMANCE.glob("*.c")), "ok"), run.stderr


@pytest.mark.parametrize("neutrino", ["plain"], indirect=True)
def test_signals_daemons_bounds_and_the_small_calls(neutrino):
    source = PROGRAMS / "edge_cases.c"
    run = neutrino.run(neutrino.build("edge-cases", source, CONFORMANCE / "main.c", CONFORMANCE / "checks.c"))
    assert verdicts(run) == dict.fromkeys(declared_checks(source), "ok"), run.stderr
    assert "messages, and not 60000" in run.stderr


@pytest.mark.parametrize("neutrino", ["plain"], indirect=True)
def test_a_program_may_use_the_names_that_the_library_uses_inside(neutrino, tmp_path):
    names = re.findall(r"^\w[\w ]* (\w+)\(", (NEUTRINO / "shared/protocol.h").read_text(), re.MULTILINE)
    (source := tmp_path / "own_names.c").write_text(f"int {', '.join(names)};\nint main(void) {{}}\n")
    assert "packet_send" in names and neutrino.build("own-names", source).exists()


def test_outside_a_world_a_call_fails_and_says_why(conformance):
    run = subprocess.run([conformance, "the_first_channel_is_one"], capture_output=True, text=True)
    assert (run.returncode, verdicts(run)) == (
        1,
        {"the_first_channel_is_one": "differs: ChannelCreate(0) gave -1, not 1"},
    )
    assert "work only inside a run" in run.stderr


def test_messages_need_no_namespace_and_a_path_names_the_cure(neutrino, conformance, fuse):
    need("unshare"), need("setpriv")
    run = neutrino.run(conformance, "a_name_is_attached_once", "a_pool_grows", before=NO_NAMESPACES)
    assert list(verdicts(run).values()) == ["ok", "skipped: this user may not attach a path"]
    assert "resmgr_attach cannot make a private mount namespace" in run.stderr and "guest" in run.stderr


def test_a_file_can_be_long_and_be_read_anywhere(neutrino, serve, tmp_path):
    serve("/dev/file")
    (sent := tmp_path / "sent").write_bytes(b"0123456789" * 300_000)
    script = f"""dd if={sent} of=/dev/file bs=3000000 status=none; cmp {sent} /dev/file
    dd if=/dev/file bs=1 skip=2000003 count=4 status=none; echo; tail -c 2 /dev/file; echo
    chmod 640 /dev/file; stat -Lc '%a %s' /dev/file"""
    assert shell(neutrino, script) == ["3456", "89", "640 3000000"]


def test_a_devctl_of_any_length_and_an_ioctl_reach_the_same_open(neutrino, serve):
    program = serve("/dev/file").args[3]
    assert shell(neutrino, f"{program} ask /dev/file add long count ioctl") == ["42", "42", "2", "3"]


def test_a_second_writer_reaches_a_driver_that_holds_the_first_and_has_no_stat(neutrino, serve):
    serve("/dev/held", mode="hold")
    write = "dd of=/dev/held conv=notrunc,nocreat status=none"
    assert shell(neutrino, f"printf a | {write} & printf b | {write}; wait; stat -Lc %s /dev/held") == ["0"]


def test_a_path_is_for_the_world_alone_and_goes_with_it(neutrino, serve, tmp_path):
    (covered := tmp_path / "covered").write_text("the machine's")
    paths = [Path("/dev/deep/down/file"), tmp_path / "new", tmp_path / "folder/new", covered]
    driver = serve(*paths)
    script = f"""echo shared > {paths[0]}; cat {shlex.join(map(str, paths))}
    echo kept > {tmp_path}/own; script -qc 'echo a terminal' /dev/null"""
    assert shell(neutrino, script) == ["shared"] * 4 + ["a terminal"]
    assert [path for path in paths if path.exists()] == [covered] and covered.read_text() == "the machine's"
    end(neutrino, driver)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["covered", "own", "reports"]


def test_shared_memory_and_queues_go_with_their_world(neutrino, fuse, tmp_path):
    name = f"/{neutrino.world}"
    (source := tmp_path / "objects.c").write_text(f"""#include <mqueue.h>
    #include <sys/mman.h>
    int main(void) {{
        int flags = O_CREAT | O_EXCL | O_RDWR;
        return (shm_open("{name}", flags, 0600) < 0) + 2 * (mq_open("{name}", flags, 0600, 0) < 0);
    }}""")
    twice = "{0} 2>/dev/null; echo $?; {0}; echo $?".format(neutrino.build("objects", source))
    for world in (neutrino.world, f"other-{neutrino.world}"):
        neutrino.world = world
        assert shell(neutrino, twice) == ["0", "3"]
    assert not Path(f"/dev/shm{name}").exists()


def test_two_worlds_can_have_one_path_and_one_can_end(neutrino, serve, tmp_path):
    path, other = tmp_path / "device", copy.copy(neutrino)
    other.world = f"other-{secrets.token_hex(4)}"
    first, second = serve(path), serve(path, world=other)
    shell(neutrino, f"echo first > {path}")
    assert shell(other, f"cat {path}; echo second > {path}") == []
    end(neutrino, first)
    assert shell(other, f"cat {path}") == ["second"]
    end(other, second)
    assert not path.is_symlink()
