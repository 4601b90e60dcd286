"""The sizes of cutlass_profiler's GroupedGemm. Here the groups share n and k, as a model's experts do."""

import re
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from pipeline.cli.profiler.flags import Flags, check_count
from pipeline.cli.profiler.translation import Translation
from pipeline.config.schema import Config
from pipeline.config.tree import Tree
from pipeline.errors import ConfigError
from pipeline.operations.gemm.configured import MOST_GROUPS
from pipeline.tensor.offsets import listed_rows

Size = tuple[int, int, int]

_USUAL = [(16 * group, 256, 512) for group in range(1, 9)]


def read_sizes(flags: Flags, job: Translation) -> None:
    ways = [name for name in ("problem-sizes", "problem-sizes-file") if name in flags]
    ways += [name for name in ("m", "n", "k", "num_groups") if name in flags][:1]
    if len(ways) > 1:
        raise ConfigError(f"{' and '.join(map(flags.typed, ways))} both give the sizes. Leave one out.")
    if not ways:
        problems = [_USUAL]
    elif ways == ["problem-sizes"]:
        problems = [_sizes("--problem-sizes", re.split(r"[][]", item.strip("'"))) for item in flags.items(ways[0])]
    elif ways == ["problem-sizes-file"]:
        problems = [_sizes(f"--problem-sizes-file={item}", _lines(Path(item))) for item in flags.items(ways[0])]
    else:
        problems = _alike(flags)
    job.set("tensors.offsets.init.kind", "offsets")
    job.sweep([_step(groups) for groups in problems])


def sizes_of(config: Config) -> list[Size]:
    """Empty if an override has replaced the groups that the flags gave."""
    init, problem = config.tensors["offsets"].init, config.problem
    rows = listed_rows(init.value, "tensors.offsets.init.value") if init and init.kind == "offsets" else ()
    return [(m, int(str(problem["n"])), int(str(problem["k"]))) for m in rows]


def _alike(flags: Flags) -> list[list[Size]]:
    lists = [flags.integers(name, flags.integer("seed") or 0) for name in ("num_groups", "k", "n", "m")]
    if not all(lists):
        raise ConfigError("--operation=GroupedGemm: give all of --m, --n, --k and --num_groups, or --problem-sizes.")
    check_count("--m, --n, --k and --num_groups", len(lists[0]) * len(lists[1]) * len(lists[2]) * len(lists[3]))
    for count in lists[0]:
        _check_groups("--num_groups", count)
    return [[(m, n, k)] * count for count, k, n, m in product(*lists)]


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    except OSError as error:
        raise ConfigError(f"--problem-sizes-file: {path}: {error.strerror}. Name a file of MxNxK lines.") from None


def _sizes(flag: str, texts: Sequence[str]) -> list[Size]:
    sizes = []
    for text in filter(str.strip, texts):
        if not (found := re.fullmatch(r"\s*(\d{1,10})\s*x\s*(\d{1,10})\s*x\s*(\d{1,10})\s*", text, re.I)):
            raise ConfigError(f"{flag}: {text[:40]!r} is no size. Write each group as MxNxK, such as 16x32x64.")
        sizes.append((int(found[1]), int(found[2]), int(found[3])))
    _check_groups(flag, len(sizes))
    if len({size[1:] for size in sizes}) > 1:
        raise ConfigError(f"{flag}: the groups differ in n or k. kernelbed's groups share both, so vary only m.")
    return sizes


def _check_groups(flag: str, count: int) -> None:
    if not 1 <= count <= MOST_GROUPS:
        raise ConfigError(f"{flag}: there are {count} groups. Give 1 to {MOST_GROUPS}.")


def _step(groups: Sequence[Size]) -> Tree:
    rows, (_, n, k) = [m for m, _, _ in groups], groups[0]
    sizes = {"problem.m": sum(rows), "problem.n": n, "problem.k": k, "problem.groups": len(rows)}
    return sizes | {"tensors.offsets.init.value": str(rows)}
