"""The work that benchmarks/gemm.py races: shipped lists of shapes, or random ones of the same kinds."""

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

HERE = Path(__file__).resolve().parent
LAYOUTS = [
    dict(zip(("a_layout", "b_layout", "c_layout"), each, strict=True))
    for each in product(("row_major", "column_major"), repeat=3)
]
RANDOM_COUNT = 30
LARGEST_RANDOM_PRODUCT = 4096**3
MOST_TOKENS = 8192

Problem = dict[str, Any]  # a row of a problem list


@dataclass(frozen=True)
class Suite:
    title: str
    problems: Sequence[Problem] | Path
    settings: str
    goal: tuple[float, float] | None = None  # for the geometric mean of the ratios, and for the least
    peer: str = "cublas"

    def sampled(self, count: int) -> "Suite":
        """Only so many of its problems. The choice is random, since a list's order has periods."""
        problems = read(self.problems) if isinstance(self.problems, Path) else self.problems
        kept = sorted(Random(0).sample(range(len(problems)), min(count, len(problems))))
        return replace(self, problems=[problems[index] for index in kept])


def suites(seed: int = 0, fresh: bool = False) -> dict[str, Suite]:
    """With `fresh`, the models' layers are drawn from the seed too."""
    draw = Random(seed)
    shapes = random_shapes(draw)
    turned = [shape | layout for shape in shapes for layout in LAYOUTS]
    if fresh:
        llm, scaled, moe = random_layers(draw, 48), random_layers(draw, 16, token_step=4), random_experts(draw)
    else:
        llm, scaled, moe = (read(HERE / "shapes" / f"{name}.csv") for name in ("llm", "scaled", "moe"))
    gate_up = [each for each in llm if "gate_up" in each["name"]]
    many, few = [each for each in llm if int(each["m"]) >= 1024], [each for each in llm if int(each["m"]) <= 64]
    bias, gated = "problem.with_bias=true problem.activation=gelu_tanh", "problem.gated=true problem.activation=silu"
    return {
        "llm": Suite("Linear layers", llm, "tensors=bf16", (1.04, 0.97)),
        "bias": Suite("Linear layers, with a bias and gelu_tanh", llm, bias, (1.05, 0.95)),
        "gated": Suite("Gate-up layers, gated with silu", gate_up, gated, (1.03, 0.95)),
        "scaled": Suite("Block-scaled e4m3", scaled, "tensors=e4m3 problem.scaling=block", (1.15, 0.97)),
        "grouped": Suite("Grouped", moe, "kernel=gemm_grouped", (1.15, 0.97), peer="torch"),
        "beta": Suite("Random shapes, beta = 1", shapes, "problem.beta=1", (1, 0.9)),
        "tf32": Suite("Random shapes in every layout, tf32", turned, "tensors=tf32", (1, 0.9)),
        **{
            dtype: Suite(f"Random shapes, {dtype}", shapes, f"tensors={dtype}", (0.97, 0.88))
            for dtype in ("f32", "f64", "cf32", "cf64")
        },
        "deepbench": Suite("DeepBench, f16", HERE / "shapes" / "deepbench.csv", "tensors=f16", (1.2, 0)),
        "multistage_large": Suite("gemm_multistage, m from 1024", many, "kernel=gemm_multistage", (0.7, 0)),
        "multistage_small": Suite("gemm_multistage, m up to 64", few, "kernel=gemm_multistage", (0.95, 0)),
        "corners": Suite("Awkward shapes", HERE / "gemm_shapes.csv", "tensors=bf16"),
        "types": Suite("Every type", HERE / "gemm_types.csv", "problem.m=4096 problem.n=4096 problem.k=4096"),
    }


def read(path: Path) -> list[Problem]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write(problems: Sequence[Problem], path: Path) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(problems[0]))
        writer.writeheader()
        writer.writerows(problems)
    return path


def random_shapes(draw: Random, count: int = RANDOM_COUNT) -> list[Problem]:
    """In random layouts. The first has m = 1; from 32 up, m is a multiple of 8, as n and k are."""
    shapes: list[Problem] = []
    while len(shapes) < count:
        m = _size(draw, 1, MOST_TOKENS) if shapes else 1
        m -= m % 8 if m >= 32 else 0
        n, k = (_size(draw, 256, 16384, draw.choice((8, 64, 256))) for _ in "nk")
        if m * n * k <= LARGEST_RANDOM_PRODUCT:
            shapes.append({"name": f"random_{len(shapes):02}", "m": m, "n": n, "k": k} | draw.choice(LAYOUTS))
    return shapes


def random_layers(draw: Random, count: int, token_step: int = 1) -> list[Problem]:
    """Each from a transformer of its own."""
    layers = []
    for index in range(count):
        hidden = _size(draw, 2048, 8192, 256)
        inner = _size(draw, 2 * hidden, 4 * hidden, 256)
        kinds = {"qkv": (hidden + 2048, hidden), "out": (hidden, hidden)}
        kinds |= {"gate_up": (2 * inner, hidden), "down": (hidden, inner)}
        kind, (n, k) = list(kinds.items())[index % len(kinds)]
        m = _size(draw, token_step, MOST_TOKENS, token_step)
        layers.append({"name": f"random_{kind}_{index:02}", "m": m, "n": n, "k": k})
    return layers


def random_experts(draw: Random, count: int = 18) -> list[Problem]:
    """The more experts a model has, the narrower each is."""
    layers = []
    for index in range(count):
        groups, hidden = draw.choice((8, 16, 32, 64, 128)), _size(draw, 2048, 7168, 256)
        inner = _size(draw, 49152 // groups, 131072 // groups, 128)
        n, k = (hidden, inner) if index % 2 else (2 * inner, hidden)
        m = _size(draw, 32, MOST_TOKENS) * draw.choice((2, 4, 8))
        layers.append({"name": f"random_experts_{index:02}", "groups": groups, "m": m, "n": n, "k": k})
    return layers


def _size(draw: Random, least: int, most: int, step: int = 1) -> int:
    """Log-uniform."""
    return step * round(math.exp(draw.uniform(math.log(least), math.log(most))) / step)
