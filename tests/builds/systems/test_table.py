from typing import get_args

from qnx_workbench.builds.systems.table import SYSTEMS, named_outputs
from qnx_workbench.model.builds import System


def test_each_system_that_a_request_can_name_is_in_the_table():
    named = set(get_args(System)) - {"auto", "gcc", "qcc"}
    assert named == {system.name for system in SYSTEMS if system.name}


def test_a_source_after_a_generator_expression_or_in_a_comment_is_no_output(tmp_path):
    rules = "# Similar to b.c\nadd_executable(app $<TARGET_OBJECTS:parts> a.c)\nfile(WRITE made.h text)\n"
    (tmp_path / "CMakeLists.txt").write_text(rules)
    assert named_outputs([tmp_path / "CMakeLists.txt"]) == {"made.h"}
