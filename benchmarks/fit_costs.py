"""Fits the constants of the Hopper GEMM's cost model to measured times.

python benchmarks/fit_costs.py measure NEW.h5 [--problems 60] [--variants 16]    on a Hopper GPU
python benchmarks/fit_costs.py fit RESULTS.h5 [MORE.h5 ...]                      anywhere

Any sweep of gemm_hopper's tunables can be fitted. Every fourth problem is held out, and judges both sets of constants.
"""

import math
import tempfile
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import cycle, zip_longest
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from gemm_suites import Problem, random_layers, random_shapes, write

import kernelbed
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices
from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.hopper.choice import TUNABLES, choose_variant, ranked_variants, tunables_of
from pipeline.operations.gemm.hopper.cost import COSTS, FITTED_MHZ, Costs, Work, cycles, work_of
from pipeline.operations.gemm.hopper.view import View
from pipeline.operations.registry import operation_of
from pipeline.results.selection import contests
from pipeline.sweep.devices import recorded_facts

KINDS = (("bf16", "bf16", 0), ("bf16", "bf16", 0), ("bf16", "bf16", 1), ("e4m3", "bf16", 0), ("tf32", "f32", 0))
PULL = 0.02  # towards today's constants, which so keep their values where the data says nothing
STEPS = 30


class Timed(NamedTuple):
    """The variants of one problem."""

    work: np.ndarray  # a row for each variant, and a column for each field of Work
    us: np.ndarray


def view_of(settings: dict[str, Any], facts: DeviceFacts) -> View:
    config = load_request(None).resolve(settings).config
    return View.of(operation_of(config, facts).problem)  # type: ignore[attr-defined]


def cases(facts: DeviceFacts, problems: int, variants: int, draw: Random) -> Iterator[Problem]:
    """Half of a problem's variants are those that the model likes best, schedule by schedule, and half are random."""
    shapes = [*random_shapes(draw, problems // 2), *random_layers(draw, problems - problems // 2)]
    for shape, (inputs, output, beta) in zip(shapes, cycle(KINDS)):
        settings = {f"problem.{side}": shape[side] for side in "mnk"} | {"problem.beta": beta}
        for name, dtype, usual in (("A", inputs, "row"), ("B", inputs, "column"), ("C", output, "row")):
            layout = shape.get(f"{name.lower()}_layout", f"{usual}_major")
            settings |= {f"tensors.{name}.dtype": dtype, f"tensors.{name}.layout": layout}
        ranked = ranked_variants(view_of(settings, facts), facts, {})
        schedules = dict.fromkeys(each.schedule for each in ranked)
        by_turns = zip_longest(*([each for each in ranked if each.schedule == name] for name in schedules))
        chosen = [each for turn in by_turns for each in turn if each][: variants // 2]
        others = [each for each in ranked[: 10 * variants] if not any(each is taken for taken in chosen)]
        for variant in (*chosen, *draw.sample(others, min(variants - len(chosen), len(others)))):
            yield settings | {f"kernel.params.{name}": value for name, value in tunables_of(variant).items()}


def measure(path: Path, problems: Sequence[Problem], *overrides: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        words = ["kernel=gemm_hopper", f"sweep.problems={write(problems, Path(folder, 'variants.csv'))}"]
        words += ["timing.baseline=false", "verify.thorough=none", "sweep.leaders=0", "output.tensors=none"]
        with kernelbed.run(overrides=[*words, f"output.path={path}", *overrides], multirun=True) as results:
            print(f"{list(results.columns['status']).count('passed')} of {len(results)} cases passed")


def read(path: Path) -> Iterator[Timed]:
    with kernelbed.open_results(path) as results:
        rows = [case.row for case in results]
        usable = [
            at
            for at, row in enumerate(rows)
            if (row["status"], row.get("kernel")) == ("passed", "gemm_hopper")
            and "time_ms" in row
            and not any(row.get(name) for name in ("superseded", "kernel.params.any_m", "problem.groups"))
        ]
        for contest in contests(results.table, usable):
            first = rows[contest[0]]
            facts = recorded_facts(results.case(str(first["case"])).provenance)
            settings = {key: value for key, value in first.items() if key.startswith(("problem.", "tensors."))}
            view = view_of(settings | ({"kernel": "gemm_sparse"} if "tensors.E.dtype" in first else {}), facts)
            tunables = ({name: rows[at][f"kernel.params.{name}"] for name in TUNABLES} for at in contest)
            work = [work_of(choose_variant(view, facts, each)) for each in tunables]
            yield Timed(np.array(work, float), np.array([1e3 * float(rows[at]["time_ms"]) for at in contest]))


def estimates(work: np.ndarray, costs: Costs) -> np.ndarray:
    return np.asarray(cycles(Work(*work.T), costs)) / FITTED_MHZ


def fit(problems: Sequence[Timed]) -> Costs:
    """Gauss-Newton, on the logarithms of the constants. The order within a problem counts most, and most of all
    among its fastest variants."""
    names = [name for name in asdict(COSTS) if name != "tensor"]  # its unit is a cycle
    work, us = (np.concatenate(each) for each in zip(*problems, strict=True))
    owner = np.repeat(np.arange(len(problems)), [len(each.us) for each in problems])
    weights = np.concatenate([(each.us.min() / each.us) ** 2 for each in problems])

    def costs_at(moves: np.ndarray) -> Costs:
        return replace(
            COSTS, **{name: getattr(COSTS, name) * math.exp(move) for name, move in zip(names, moves, strict=True)}
        )

    def residuals(moves: np.ndarray) -> np.ndarray:
        errors = np.log(estimates(work, costs_at(moves)) / us)
        shared = np.bincount(owner, weights * errors) / np.bincount(owner, weights)
        return np.concatenate([weights * (errors - shared[owner]), shared / 4, PULL * moves])

    moves = np.zeros(len(names))
    for _ in range(STEPS):
        now = residuals(moves)
        slopes = np.column_stack([(residuals(moves + nudge) - now) / 1e-5 for nudge in 1e-5 * np.eye(len(names))])
        step = np.linalg.lstsq(slopes, -now)[0].clip(-1, 1)
        moves = min(
            (moves + share * step for share in (0, 0.1, 0.5, 1)), key=lambda each: np.square(residuals(each)).sum()
        )
    return costs_at(moves)


def losses(problems: Sequence[Timed], costs: Costs) -> np.ndarray:
    """For each problem, the time of the variant that the model picks over that of the fastest."""
    return np.array([each.us[estimates(each.work, costs).argmin()] / each.us.min() for each in problems])


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("measure", "fit"))
    parser.add_argument("files", type=Path, nargs="+")
    for name, default in (("problems", 60), ("variants", 16), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    if options.command == "measure":
        facts = find_devices("cuda").devices[0]
        return measure(options.files[0], list(cases(facts, options.problems, options.variants, Random(options.seed))))
    problems = [each for path in options.files for each in read(path) if len(each.us) > 1]
    if len(problems) < 4:
        parser.error(f"these files have {len(problems)} problems with several timed variants, and a fit needs 4")
    held_out, costs = problems[::4], fit([each for at, each in enumerate(problems) if at % 4])
    for title, each in (("today's", COSTS), ("fitted", costs)):
        lost = losses(held_out, each) - 1
        print(f"{title} constants lose {lost.mean():.2%}, and at worst {lost.max():.1%}, on {len(held_out)} problems")
    print("\nFor Costs in pipeline/operations/gemm/hopper/cost.py:")
    print(*(f"    {name}: float = {value:.3g}" for name, value in asdict(costs).items()), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except kernelbed.KernelbedError as error:
        raise SystemExit(f"error: {error}") from None
