"""Keeps a board that the person added in step with their SSH configuration."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from qnx_workbench.host.context import Host
from qnx_workbench.targets.addresses import resolve_hops
from qnx_workbench.targets.records import TargetRecord
from qnx_workbench.transport.endpoint import Endpoint
from qnx_workbench.transport.ssh_known_hosts import read_known_host


async def current_route(host: Host, record: TargetRecord) -> Sequence[Endpoint]:
    """The route as ssh would take it now, to the host key that `record` pins.

    The stored route stands if the alias is no longer defined, or a workspace file may have changed it.
    """
    if not record.added_as:
        return record.route
    hops = await resolve_hops(host, record.added_as)
    *jumps, server = route = [hop.endpoint for hop in hops]
    proxied = server.settings and server.settings.proxy_command
    undefined = server.host == hops[-1].config.alias.lower() != record.host and not proxied
    moved = [hop.address for hop in route] != [hop.address for hop in record.route]
    if undefined or (moved and any(hop.config.workspace_file for hop in hops)):
        return record.route
    stored = {(jump.host, jump.port): jump.host_keys for jump in record.jumps}
    for index, jump in enumerate(jumps):
        pins = (
            stored.get((jump.host, jump.port))
            or (await asyncio.to_thread(read_known_host, jump)).trusted_keys
        )
        jumps[index] = replace(jump, host_keys=pins)
    return (*jumps, replace(server, host_keys=record.host_keys))
