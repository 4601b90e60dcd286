"""The devices that a config asks for."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from pipeline.config.schema import Config
from pipeline.errors import ConfigError

if TYPE_CHECKING:
    from pipeline.device.discovery import Found
    from pipeline.device.protocol import DeviceFacts

_LIMITS = ("sm_count", "shared_bytes_per_block", "shared_bytes_per_sm", "max_threads_per_sm", "l2_bytes", "bandwidth")


def devices_for(config: Config) -> "Found":
    ids = config.device.ids
    return _find(config.device.kind, None if ids is None else tuple(ids), config.device.arch)


def describe_devices(config: Config) -> str:
    found = devices_for(config)
    first, count = found.devices[0], len(found.devices)
    name = first.name if first.is_gpu else f"host, standing in for {first.arch}"
    return f"{f'{count} x ' if count > 1 else ''}{name} ({found.reason})"


def limits_text(facts: "DeviceFacts") -> str:
    """What a plan takes from a GPU, beside its architecture."""
    return " ".join(f"{name}={getattr(facts, name):.0f}" for name in _LIMITS)


def recorded_facts(provenance: Mapping[str, object]) -> "DeviceFacts":
    """Enough to plan a case as it was planned, with or without its device."""
    name, arch = str(provenance["device"]), str(provenance["arch"])
    if name == "host":
        return _find("host", None, arch).devices[0]
    if "limits" not in provenance:
        if (here := _find("auto", None, "sm_90").devices[0]).name == name:
            return here
        raise ConfigError(f"this file does not hold the limits of its {name}. Use that GPU, or replay the case first.")
    given = dict(re.findall(r"(\w+)=(\d+)", str(provenance["limits"])))
    limits: dict[str, Any] = {key: int(given[key]) for key in _LIMITS if key in given}
    capability = divmod(int(re.sub(r"\D", "", arch)), 10)
    like = _find("host", None, "sm_90").devices[0]
    return replace(like, kind="cuda", name=name, arch=arch, capability=capability, **limits)


@cache
def _find(kind: str, ids: tuple[int, ...] | None, arch: str) -> "Found":
    from pipeline.device.discovery import find_devices

    return find_devices(kind, ids, arch)
