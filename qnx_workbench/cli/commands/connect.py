"""`connect`: the set-up for an MCP client."""

import json
import os
import shlex
import sys
import textwrap
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from qnx_workbench.cli.common import allow_option, echo, results_option, workspace_option, workspace_root
from qnx_workbench.host.claims import http_token, listening_holder
from qnx_workbench.host.locations import Locations
from qnx_workbench.session.clients.remote import is_running
from qnx_workbench.session.results.forms import ResultForm, http_path

NAME = "qnx-workbench"
TOOL_TIMEOUT_S = 3900
"""The longest run, and the wait for approval, with room to spare."""
START_TIMEOUT_S = 60

CODEX_VARIABLES = (
    "SSH_AUTH_SOCK",
    *(f"XDG_{name}" for name in ("CACHE_HOME", "CONFIG_HOME", "DATA_HOME", "RUNTIME_DIR", "STATE_HOME")),
    # What the SDP's script sets, and where its licence is.
    "QNX_HOST", "QNX_TARGET", "MAKEFLAGS", "QNX_CONFIGURATION", "QNX_CONFIGURATION_EXCLUSIVE",
    "QNX_SHARED_LICENSE_FILE", "QNXLM_LICENSE_FILE",
    "QNX_MCP_ALLOW_TARGETS", "QNX_MCP_DHCP_LEASES", "QNX_MCP_IMAGE_CONFIG", "QNX_MCP_REMOTE_BINARY_ROOTS",
    "QNX_MCP_RUN_AS", "QNX_MCP_RUN_CONFIG", "QNX_MCP_SDP_ENV", "QNX_MCP_SSH_HOSTS", "QNX_MCP_SSH_KEY",
    "QNX_MCP_STATE_DIR", "QNX_MCP_TARGETS_DIR", "QNX_MCP_TRUST_FIRST_USE", "QNX_MCP_WORKSPACE",
    "QNX_WORKBENCH_ACCEL",
)  # fmt: skip
"""Codex gives a server little more than HOME and PATH, unless its table names the variables to pass on."""

_WHERE = {
    "claude": "Run this in the project's folder:",
    "codex": "Add this to .codex/config.toml in the project, which Codex reads once you trust the project:",
    "cursor": "Add this to .cursor/mcp.json in the project:",
    "vscode": "Add this to .vscode/mcp.json in the project:",
}


@click.command()
@click.argument("client", type=click.Choice(list(_WHERE)))
@workspace_option
@allow_option
@results_option("brief")
@click.option(
    "--ssh", metavar="[USER@]HOST", help="For a client on another machine, which reaches this one so."
)
@click.option(
    "--http", type=click.IntRange(1, 65535), metavar="PORT", help="For a workbench started with --http."
)
def command(
    client: str, allow: tuple[str, ...], results: ResultForm, ssh: str | None, http: int | None
) -> None:
    """Print the set-up for a coding agent. Nothing is changed."""
    root = workspace_root()
    if http and (ssh or allow):
        advice = "Give --allow to the workbench, and forward the port with ssh -L."
        raise click.UsageError(f"--http goes alone. {advice}")
    if ssh and ssh.startswith("-"):
        raise click.BadParameter("give a host's name.", param_hint="--ssh")
    server = _http_server(root, http, results) if http else _stdio_server(root, allow, results, ssh)
    echo(_WHERE[client], err=True)
    click.echo(_render(client, server))
    if http:
        echo("It holds this workspace's token: do not commit it.", err=True)
    if client in ("cursor", "vscode"):
        echo("This client has no known timeout setting; agents can pass background: true.", err=True)


def _stdio_server(root: str, allow: tuple[str, ...], results: ResultForm, ssh: str | None) -> dict[str, Any]:
    # By its full path, since editors do not have the shell's PATH or virtual environment.
    installed = Path(sys.executable).with_name(NAME)
    argv = [str(installed)] if installed.exists() else [sys.executable, "-P", "-m", "qnx_workbench"]
    argv += ["mcp", "--workspace", root, "--results", results]
    argv += [word for glob in allow for word in ("--allow", glob)]
    if ssh:
        argv = ["ssh", "-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=30", ssh, shlex.join(argv)]
    return {"type": "stdio", "command": argv[0], "args": argv[1:]}


def _http_server(root: str, port: int, results: ResultForm) -> dict[str, Any]:
    places = Locations.find(Path(root), os.environ)
    if running := is_running(root) and listening_holder(Path(root)):
        places = replace(places, session=Path(running.session))
    headers = {"Authorization": f"Bearer {http_token(places)}"}
    return {"type": "http", "url": f"http://127.0.0.1:{port}{http_path(results)}", "headers": headers}


def _render(client: str, server: dict[str, Any]) -> str:
    if client == "claude":
        patient = server | {"timeout": TOOL_TIMEOUT_S * 1000}
        return shlex.join(["claude", "mcp", "add-json", NAME, json.dumps(patient)])
    if client == "codex":
        return _codex_table(server)
    return json.dumps({"mcpServers" if client == "cursor" else "servers": {NAME: server}}, indent=2)


def _codex_table(server: dict[str, Any]) -> str:
    lines = [f"[mcp_servers.{NAME}]"]
    if server["type"] == "stdio":
        lines += [f"{key} = {json.dumps(server[key], ensure_ascii=False)}" for key in ("command", "args")]
        names = textwrap.wrap(", ".join(map(json.dumps, CODEX_VARIABLES)), 100)
        lines += ["env_vars = [", *(f"  {line}" for line in names), "]"]
    else:
        lines.append(f"url = {json.dumps(server['url'])}")
        lines.append(f"http_headers = {{ Authorization = {json.dumps(server['headers']['Authorization'])} }}")
    lines += [f"startup_timeout_sec = {START_TIMEOUT_S}", f"tool_timeout_sec = {TOOL_TIMEOUT_S}"]
    return "\n".join(lines)
