"""Whose identity programs run under: the login's, or the one that QNX_MCP_RUN_AS names."""

from typing import Any

from qnx_workbench.host.configuration import BadSetting, Configuration
from qnx_workbench.model.errors import WorkbenchError


def run_as(configuration: Configuration, *, root_login: bool = True) -> tuple[int, int] | None:
    """Returns the uid and gid that programs are to have, or None for the login's."""
    identity = configuration.run_as
    if isinstance(identity, BadSetting):
        raise identity.error()
    if identity and not root_login:
        message = "QNX_MCP_RUN_AS is set, but only a root login can change identity."
        raise WorkbenchError("config_error", message, "Unset it, or log in to this target as root.")
    return identity and (identity.uid, identity.gid)


def describe_privileges(configuration: Configuration, login_user: str) -> dict[str, Any]:
    described: dict[str, Any] = {"login_user": login_user, "program_identity": "login_user", "run_as": None}
    try:
        if identity := run_as(configuration, root_login=login_user == "root"):
            described |= {"program_identity": "run_as", "run_as": {"uid": identity[0], "gid": identity[1]}}
    except WorkbenchError as error:
        described |= {"program_identity": "refused", "error": error.message}
    return described
