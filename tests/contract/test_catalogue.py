"""The tools, arguments, error codes and commands that clients were promised."""

import jsonschema
import pytest

from qnx_workbench.cli.main import command
from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.operations.table import load_operations
from qnx_workbench.session.calls.schemas import input_schema, output_schema, validate_arguments
from tests.contract import promises
from tests.contract.promises import ARGUMENTS, least
from tests.contract.shapes import breaches, fields_of
from tests.support.mcp_clients import bridged, run_cli, tool

each_tool = pytest.mark.parametrize("name", ARGUMENTS)


def refused_fields(name, arguments):
    try:
        validate_arguments(load_operations()[name], arguments)
    except WorkbenchError as error:
        return [each["field"] for each in error.details["errors"]]
    return []


@each_tool
def test_arguments_keep_their_names_and_bounds(name):
    schema = input_schema(load_operations()[name])
    assert set(schema.get("required", ())) == set(least(name))
    for field, promised in ARGUMENTS[name].items():
        for value in promised.examples:
            assert refused_fields(name, least(name) | {field: value}) == []
            jsonschema.validate(least(name) | {field: value}, schema, jsonschema.Draft202012Validator)
        for value in promised.refused:
            assert refused_fields(name, least(name) | {field: value}) == [field], value


@each_tool
def test_an_argument_that_is_null_or_left_out_takes_its_default(name):
    operation = load_operations()[name]
    optional = {field: each.default for field, each in ARGUMENTS[name].items() if not each.required}
    with_nulls = validate_arguments(operation, least(name) | dict.fromkeys(optional))
    assert with_nulls == validate_arguments(operation, least(name))
    optional.pop("background", None)
    assert {field: getattr(with_nulls, field) for field in optional} == optional
    for field in least(name):
        assert refused_fields(name, least(name) | {field: None}) == [field]


def test_nulls_inside_an_argument_and_whole_numbers_with_a_fraction_are_accepted():
    service = {"program": "a", "args": None, "ready": {"output": "up", "timeout_s": None}}
    given = {"target": "a", "max_output_kb": 8.0, "build": {"system": None}, "services": [service]}
    run = validate_arguments(load_operations()["deploy_and_run"], given)
    assert (run.max_output_kb, run.build.system, run.services[0].ready.timeout_s) == (8, "auto", 10)
    assert refused_fields("deploy_and_run", {"target": "a", "tiemout_s": None}) == ["tiemout_s"]


@each_tool
def test_the_output_schema_declares_the_promised_fields_and_codes(name):
    schema = output_schema(load_operations()[name])
    success = schema["anyOf"][0]
    shape = schema["$defs"][success.get("anyOf", [success])[0]["$ref"].rpartition("/")[2]]
    assert {field for field, _, _ in fields_of(name)} <= set(shape["properties"])
    assert set(promises.ERROR_CODES.split()) <= set(schema["$defs"]["Problem"]["properties"]["code"]["enum"])
    assert not jsonschema.Draft202012Validator(schema).is_valid({"ok": True})


async def test_over_mcp_every_tool_is_annotated_and_fails_in_the_envelope(project):
    async with bridged(project, "--allow", "*") as client:
        listed = {each.name: each for each in (await client.list_tools()).tools}
        assert set(listed) == set(ARGUMENTS), "a new tool needs its promises"
        for name, each in listed.items():
            result = await tool(client, name, **least(name), surplus=1)
            jsonschema.Draft202012Validator(each.output_schema).validate(result)
            assert breaches(result, "failure") == []
            assert result["error"]["details"]["errors"] == [
                {"field": "surplus", "problem": "unknown argument"}
            ]
            assert each.annotations.open_world_hint is False
        assert (await tool(client, "processes", target="local", name=None, pid=None))["ok"]
    for name in f"{promises.READ_ONLY} {promises.DESTRUCTIVE} {promises.ADDITIVE}".split():
        hints = listed[name].annotations
        groups = (promises.READ_ONLY, promises.DESTRUCTIVE, promises.IDEMPOTENT)
        said = [hints.read_only_hint, hints.destructive_hint, hints.idempotent_hint]
        assert said == [name in group.split() for group in groups], name


async def test_qnx_host_mcps_tools_keep_their_arguments(project):
    plain = ("toolchain_info", "image_build", "image_start", "image_ip", "image_stop")
    async with bridged(project, "--tools", "qnx-host") as client:
        listed = {each.name: each.input_schema["required"] for each in (await client.list_tools()).tools}
    assert listed == {
        **{f"qnx_{name}": [] for name in plain},
        "qnx_compile_c": ["source"],
        "qnx_run_artifact": ["compileOperationId"],
        "qnx_operation_status": ["operationId"],
        "qnx_operation_cancel": ["operationId"],
    }


@pytest.mark.parametrize("words", promises.COMMANDS)
def test_commands_keep_their_flags(words):
    found = command
    for word in words.split():
        found = found.get_command(None, word)
    flags = {flag for each in found.params for flag in (*each.opts, *each.secondary_opts)}
    assert set(promises.COMMANDS[words].split()) <= flags


async def test_the_check_prints_a_verdict_a_line_and_a_fix_under_each_failure(project):
    status, out, _ = await run_cli(project, "mcp", "--check")
    lines = [line.split() for line in out.partition("\n\n")[0].splitlines()]
    assert (status, lines[0][:2]) == (1, ["FAIL", "qnx_sdp"])
    assert {line[0] for line in lines} == {"ok", "warn", "FAIL", "fix:"}
    assert all(lines[index + 1][0] == "fix:" for index, line in enumerate(lines) if line[0] == "FAIL")
