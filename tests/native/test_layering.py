"""The C programs have no circles, neither of includes nor of calls between their files."""

import graphlib
import os
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from qnx_workbench.builds.native import source_files
from tests.support.fixtures.neutrino import INCLUDES, NEUTRINO
from tests.support.needs import PROJECT, need
from tests.support.qnx_abi import flags_for

NATIVE = PROJECT / "native"


def find_circle(uses):
    """Returns one circle in `uses`, which maps each file to the files that it uses, or None."""
    try:
        graphlib.TopologicalSorter({name: used - {name} for name, used in uses.items()}).prepare()
    except graphlib.CycleError as error:
        return " -> ".join(reversed(error.args[1]))
    return None


def includes_under(folder):
    """Maps each file to those that it includes. A source and its header count as one file."""
    includes = defaultdict(set)
    for path in folder.rglob("*.[ch]"):
        for name in re.findall(r'^# *include "(.+)"', path.read_text(), re.MULTILINE):
            header = Path(os.path.normpath(path.parent / name))
            assert header.is_file(), f"{path} must name {name} by its path from {path.parent}"
            includes[str(path.with_suffix(""))].add(str(header.with_suffix("")))
    return includes


def calls_between(sources, flags, folder):
    """Maps each source to those whose functions or variables it uses, as the linker sees them."""
    assert len({path.stem for path in sources}) == len(sources), "two objects would have one name"
    subprocess.run([need("gcc"), *flags, "-c", *sources], cwd=folder, check=True)
    objects = [f"{path.stem}.o" for path in sources]
    listing = subprocess.check_output([need("nm"), "-APg", *objects], cwd=folder, text=True)
    symbols = re.findall(r"^(\w+)\.o: (\S+) (\w)", listing, re.MULTILINE)
    homes = {symbol: file for file, symbol, kind in symbols if kind != "U"}
    calls = defaultdict(set)
    for file, symbol, kind in symbols:
        if kind == "U" and symbol in homes:
            calls[file].add(homes[symbol])
    return calls


def test_no_files_include_each_other():
    includes = includes_under(NATIVE)
    assert includes
    assert find_circle(includes) is None


@pytest.mark.parametrize("program", ["runner", "shim", "relay"])
@pytest.mark.parametrize(
    ("system", "flags"), [("linux", []), ("qnx", flags_for("8.0"))], ids=["linux", "qnx-stand-in-headers"]
)
def test_no_files_call_each_other(program, system, flags, tmp_path):
    sources = [path for path in source_files(program, system) if path.suffix == ".c"]
    calls = calls_between(sources, flags, tmp_path)
    assert calls["main"]
    assert find_circle(calls) is None


@pytest.mark.parametrize("part", ["broker", "library"])
def test_no_files_of_qnx_on_linux_call_each_other(part, tmp_path):
    sources = [*NEUTRINO.glob(f"{part}/**/*.c"), *NEUTRINO.glob("shared/*.c")]
    calls = calls_between(sources, [*INCLUDES, "-DNEUTRINO_LIBRARY"], tmp_path)
    assert calls["calls"]
    assert find_circle(calls) is None


def test_a_circle_of_includes_and_one_of_calls_are_found(tmp_path):
    for name, other in (("ping", "pong"), ("pong", "ping")):
        (tmp_path / f"{name}.h").write_text(f"void {name}(void);\n")
        (tmp_path / f"{name}.c").write_text(f'#include "{other}.h"\nvoid {name}(void) {{ {other}(); }}\n')
    for uses in (includes_under(tmp_path), calls_between(list(tmp_path.glob("*.c")), [], tmp_path)):
        assert set(re.findall(r"\bp[io]ng\b", find_circle(uses))) == {"ping", "pong"}
