from typing import get_args

from qnx_workbench.builds.systems.table import SYSTEMS
from qnx_workbench.model.builds import System


def test_each_system_that_a_request_can_name_is_in_the_table():
    named = set(get_args(System)) - {"auto", "gcc", "qcc"}
    assert named == {system.name for system in SYSTEMS if system.name}
