"""The kind of image that each operating system boots from."""

from pathlib import Path

from qnx_workbench.model.targets import Os
from qnx_workbench.platforms.images import Hardware, ImageKind
from qnx_workbench.platforms.linux.guest.image import LinuxGuests
from qnx_workbench.platforms.qnx.images.image import QnxImages
from qnx_workbench.targets.records import TargetRecord

IMAGE_KINDS: dict[Os, ImageKind] = {"qnx": QnxImages(), "linux": LinuxGuests()}


def hardware_of(record: TargetRecord) -> Hardware:
    assert record.directory and record.arch
    return IMAGE_KINDS[record.os].hardware(Path(record.directory), record.arch, record.release)
