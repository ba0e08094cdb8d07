import os

import pytest

from qnx_workbench.model.errors import WorkbenchError
from qnx_workbench.platforms.qnx.dumper import dump_live
from qnx_workbench.platforms.qnx.platform import QnxPlatform
from qnx_workbench.transport.local import LocalTransport


async def test_stock_programs_are_sought_where_7_1_keeps_them(qnx_userland, tmp_path):
    for name in ("pidin", "dumper"):
        qnx_userland.install(name, '#!/bin/sh\necho "${PATH##*:}" >&2; exit 1\n')
    transport = LocalTransport({"PATH": f"{qnx_userland}:{os.defpath}"})
    for use in (
        QnxPlatform(transport, name="rig", uid=0).sample,
        lambda: dump_live(transport, 7, str(tmp_path)),
    ):
        with pytest.raises(WorkbenchError, match="/system/xbin"):
            await use()
