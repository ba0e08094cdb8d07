import subprocess
import sys

from elftools.elf.elffile import ELFFile

from tests.crashes.making import build

# Prints the number of units, and whether memory stayed small.
# The limit keeps a reader that has no bound from taking the machine's memory.
COUNT_UNITS = """
import resource, sys, tracemalloc
from qnx_workbench.debugger.line_tables import read_units
resource.setrlimit(resource.RLIMIT_AS, (2**28, 2**28))
tracemalloc.start()
print(len(list(read_units(open(sys.argv[1], "rb")))), tracemalloc.get_traced_memory()[1] < 2**24)
"""
DIRECTORY_FORMAT_AT = 30


def count_units(binary):
    return subprocess.check_output([sys.executable, "-c", COUNT_UNITS, binary], text=True).split()


def test_a_line_table_that_claims_endless_empty_entries_is_passed_over(tmp_path):
    binary = build(tmp_path, "faults.c", "-gdwarf-5")
    assert count_units(binary) == ["1", "True"]
    with binary.open("r+b") as file:
        file.seek(ELFFile(file).get_section_by_name(".debug_line")["sh_offset"] + DIRECTORY_FORMAT_AT)
        file.write(b"\0" + b"\xff" * 7 + b"\x7f")  # No fields in an entry, and then the number of entries.
    assert count_units(binary) == ["0", "True"]
