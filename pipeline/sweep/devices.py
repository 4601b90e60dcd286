"""The devices that a config asks for."""

from functools import cache
from typing import TYPE_CHECKING

from pipeline.config.schema import Config

if TYPE_CHECKING:
    from pipeline.device.discovery import Found


def devices_for(config: Config) -> "Found":
    ids = config.device.ids
    return _find(config.device.kind, None if ids is None else tuple(ids), config.device.arch)


def describe_devices(config: Config) -> str:
    found = devices_for(config)
    first, count = found.devices[0], len(found.devices)
    name = first.name if first.is_gpu else f"host, standing in for {first.arch}"
    return f"{f'{count} x ' if count > 1 else ''}{name} ({found.reason})"


@cache
def _find(kind: str, ids: tuple[int, ...] | None, arch: str) -> "Found":
    from pipeline.device.discovery import find_devices

    return find_devices(kind, ids, arch)
