"""The table of operations is whole, and what `@operation` derives from type hints is right."""

import importlib
import pkgutil

import pytest

from qnx_workbench import operations
from qnx_workbench.model.wire import sent_fields
from qnx_workbench.operations.builds import BuildTools
from qnx_workbench.operations.table import load_operations
from qnx_workbench.session.calls.operation import operation
from qnx_workbench.session.results.pages import _PAGED


async def test_every_declared_operation_is_offered_and_described(workbench):
    for module in pkgutil.walk_packages(operations.__path__, f"{operations.__name__}."):
        importlib.import_module(module.name)
    declared = load_operations()
    assert declared.keys() == workbench.dispatcher.operations.keys(), "Add its class to operations/table.py."
    assert [name for name in declared if not declared[name].description] == [], "Give it a docstring."


def test_the_gate_knows_the_target_of_every_operation_that_names_one():
    for name, declared in load_operations().items():
        fields = declared.arguments.model_fields
        is_named = "name" in fields and name != "launch_save"  # That one names a launch.
        expected = "target" if "target" in fields else "name" if is_named else None
        assert declared.target_field == expected, f"Give the target of {name} the type TargetName."


def test_a_name_cannot_be_declared_twice():
    declare = operation("build", "Build again", "additive", plan=BuildTools.plan)
    with pytest.raises(ValueError, match="build is declared twice"):
        declare(BuildTools.build.execute)


async def test_a_plan_is_on_the_target_that_its_arguments_name(workbench, person):
    await person("target_status", name="local")
    await person("target_list")
    plans = {call.tool: call.plan for call in workbench.timeline.state.calls.values()}
    assert (plans["target_status"].targets, plans["target_list"].targets) == (("local",), ())


def test_the_tools_that_the_session_knows_by_name_exist():
    declared = load_operations()
    for name, (field, size_argument) in _PAGED.items():
        assert field in sent_fields(declared[name].result)
        assert size_argument in declared[name].arguments.model_fields
    assert {"operation", "watch", "get_crash", "run_poll", "deploy_and_run"} <= declared.keys()
