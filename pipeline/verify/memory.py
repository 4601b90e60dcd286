"""Refusing a reference that memory cannot hold, before the system kills the process for it."""

import os
import resource
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pipeline.errors import NotSupported

_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")
_SHARE_OF_HOST = 0.75  # the host device's tensors, and other processes, need some too
_OTHER_WAYS = "a smaller problem, or verify.kernel"


@cache
def host_bytes() -> int:
    """The most that this process could have."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    if _CONTAINER_LIMIT.exists() and (text := _CONTAINER_LIMIT.read_text().strip()).isdigit():
        limits.append(int(text))
    return min(limit for limit in limits if limit != resource.RLIM_INFINITY)


def require_host_bytes(needed: int, key: str, cause: str, remedy: str) -> None:
    if needed > _SHARE_OF_HOST * (limit := host_bytes()):
        raise NotSupported(
            f"{key}: {cause}, which would take about {needed / 2**30:.1f} GiB of the host's {limit / 2**30:.1f}. "
            f"Use {remedy}, {_OTHER_WAYS}."
        )


def is_out_of_memory(error: BaseException | None) -> bool:
    """Or was caused by that. PyTorch's error is known by its name, so that it need not be imported."""
    if error is None:
        return False
    is_it = isinstance(error, MemoryError) or type(error).__name__ == "OutOfMemoryError"
    return is_it or is_out_of_memory(error.__context__)


@contextmanager
def refusing_for_memory(key: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error) and not isinstance(error, NotSupported):
            raise NotSupported(f"{key}: it ran out of memory. Use fewer temporaries, {_OTHER_WAYS}.") from None
        raise
