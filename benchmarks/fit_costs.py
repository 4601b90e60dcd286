"""Fits the constants of a GEMM's cost model to measured times.

python benchmarks/fit_costs.py measure MODEL NEW.h5 [--problems 60] [--variants 12]    on a GPU
python benchmarks/fit_costs.py fit MODEL RESULTS.h5 [MORE.h5 ...]                      anywhere

Any sweep of the kernel's tunables can be fitted. Every fourth problem is held out, and judges both sets of constants.
"""

import math
import tempfile
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace
from itertools import cycle
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
from cost_models import MODELS, Model
from gemm_suites import LARGEST_RANDOM_PRODUCT, Problem, random_layers, random_shapes, write

import kernelbed
from pipeline.config.request import load_request
from pipeline.device.discovery import find_devices
from pipeline.device.protocol import DeviceFacts
from pipeline.operations.gemm.problem import GemmProblem
from pipeline.operations.registry import operation_of
from pipeline.results.selection import contests
from pipeline.sweep.devices import recorded_facts

PULL = 0.02  # towards today's constants, which so keep their values where the data says nothing
CAUTION = 2
DOUBT = 0.6  # of each constant's logarithm, in choosing the variants to measure
STEPS = 30


class Timed(NamedTuple):
    """The variants of one problem."""

    work: np.ndarray  # a row for each variant, and a column for each field of Work
    us: np.ndarray


def problem_of(settings: dict[str, Any], facts: DeviceFacts) -> GemmProblem:
    return operation_of(load_request(None).resolve(settings).config, facts).problem  # type: ignore[attr-defined]


def random_problems(model: Model, count: int, draw: Random) -> Iterator[Problem]:
    """Of any shape and layout, and models' layers."""
    layers = (
        each
        for each in random_layers(draw, count)
        if math.prod(each[side] for side in "mnk") < 4 * LARGEST_RANDOM_PRODUCT
    )
    shapes = [*random_shapes(draw, count - count // 3), *layers][:count]
    for shape, kind in zip(shapes, cycle(model.kinds)):
        layouts = {"A": "row_major", "B": "column_major", "C": "row_major"}
        if kind["tensors.A.dtype"] != "e4m3":
            layouts = {name: shape.get(f"{name.lower()}_layout", usual) for name, usual in layouts.items()}
        sizes = {f"problem.{side}": shape[side] for side in "mnk"}
        yield sizes | kind | {f"tensors.{name}.layout": layout for name, layout in layouts.items()}


def variants_of(model: Model, settings: Problem, facts: DeviceFacts, count: int, draw: Random) -> Iterator[Problem]:
    """The model's choice, then those that it would make if its constants were somewhat different."""
    work, tunables = model.candidates(problem_of(settings, facts), facts)
    costs = model.costs
    chosen: list[int] = []
    for _ in range(min(count, len(work))):
        estimates = model.estimates(work, costs)
        estimates[chosen] = np.inf
        chosen.append(int(estimates.argmin()))
        yield settings | {f"kernel.params.{name}": value for name, value in tunables(chosen[-1]).items()}
        costs = moved(model, [draw.gauss(0, DOUBT) for _ in free_constants(model)])


def measure(model: Model, path: Path, cases: Sequence[Problem], *overrides: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        words = [f"kernel={model.kernel}", f"sweep.problems={write(cases, Path(folder, 'variants.csv'))}"]
        words += ["timing.baseline=false", "verify.thorough=none", "sweep.leaders=0", "output.tensors=none"]
        with kernelbed.run(overrides=[*words, f"output.path={path}", *overrides], multirun=True) as results:
            print(f"{list(results.columns['status']).count('passed')} of {len(results)} cases passed")


def read(model: Model, path: Path) -> Iterator[Timed]:
    with kernelbed.open_results(path) as results:
        rows = [case.row for case in results]
        usable = [
            at
            for at, row in enumerate(rows)
            if (row["status"], row.get("kernel")) == ("passed", model.kernel)
            and "time_ms" in row
            and not any(row.get(name) for name in ("superseded", "kernel.params.any_m", "problem.groups"))
        ]
        for contest in contests(results.table, usable):
            facts = recorded_facts(results.case(str(rows[contest[0]]["case"])).provenance)
            yield timed(model, [rows[at] for at in contest], facts)


def timed(model: Model, rows: Sequence[dict[str, Any]], facts: DeviceFacts) -> Timed:
    settings = {key: value for key, value in rows[0].items() if key.startswith(("problem.", "tensors."))}
    problem = problem_of(settings | ({"kernel": "gemm_sparse"} if "tensors.E.dtype" in settings else {}), facts)
    keys = {name: key for name in model.tunables if (key := f"kernel.params.{name}") in rows[0]}
    work = [model.work(problem, facts, {name: row[key] for name, key in keys.items()}) for row in rows]
    return Timed(np.array(work, float), np.array([1e3 * float(row["time_ms"]) for row in rows]))


def free_constants(model: Model) -> list[str]:
    return [name for name in asdict(model.costs) if name not in model.held]


def moved(model: Model, moves: Sequence[float] | np.ndarray) -> Any:
    """By these changes to the logarithms of its constants."""
    pairs = zip(free_constants(model), moves, strict=True)
    return replace(model.costs, **{name: getattr(model.costs, name) * math.exp(move) for name, move in pairs})


def fit(model: Model, problems: Sequence[Timed]) -> Any:
    """Gauss-Newton. The order within a problem counts most, and most of all among its fastest variants. An
    estimate that is too low does more harm than one too high, since that variant gets picked."""
    work, us = (np.concatenate(each) for each in zip(*problems, strict=True))
    owner = np.repeat(np.arange(len(problems)), [len(each.us) for each in problems])
    weights = np.concatenate([each.us.min() / each.us for each in problems])

    def residuals(moves: np.ndarray) -> np.ndarray:
        errors = np.log(model.estimates(work, moved(model, moves)) / us)
        shared = np.bincount(owner, weights * errors) / np.bincount(owner, weights)
        own = errors - shared[owner]
        return np.concatenate([weights * own * np.where(own < 0, CAUTION, 1), 0.3 * shared, PULL * moves])

    moves = np.zeros(len(free_constants(model)))
    for _ in range(STEPS):
        now = residuals(moves)
        slopes = np.column_stack([(residuals(moves + nudge) - now) / 1e-5 for nudge in 1e-5 * np.eye(len(moves))])
        step = np.linalg.lstsq(slopes, -now)[0].clip(-1, 1)
        moves = min(
            (moves + share * step for share in (0, 0.1, 0.5, 1)), key=lambda each: np.square(residuals(each)).sum()
        )
    return moved(model, moves)


def losses(model: Model, problems: Sequence[Timed], costs: Any) -> np.ndarray:
    """For each problem, the time of the variant that the model picks over that of the fastest."""
    return np.array([each.us[model.estimates(each.work, costs).argmin()] / each.us.min() for each in problems])


def main() -> None:
    parser = ArgumentParser(description=__doc__, formatter_class=RawDescriptionHelpFormatter)
    parser.add_argument("command", choices=("measure", "fit"))
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("files", type=Path, nargs="+")
    for name, default in (("problems", 60), ("variants", 12), ("seed", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--shared", action="store_true", help="also fit the constants that the tiled models share")
    options = parser.parse_args()
    model, draw = MODELS[options.model], Random(options.seed)
    if options.command == "measure":
        facts, each = find_devices("cuda").devices[0], random_problems(model, options.problems, draw)
        cases = [case for settings in each for case in variants_of(model, settings, facts, options.variants, draw)]
        return measure(model, options.files[0], cases)
    model = model if options.shared else model.alone()
    problems = [each for path in options.files for each in read(model, path) if len(each.us) > 1]
    if len(problems) < 4:
        parser.error(f"these files have {len(problems)} problems with several timed variants, and a fit needs 4")
    held_out, costs = problems[::4], fit(model, [each for at, each in enumerate(problems) if at % 4])
    for title, each in (("today's", model.costs), ("fitted", costs)):
        lost = losses(model, held_out, each) - 1
        print(f"{title} constants lose {lost.mean():.2%}, and at worst {lost.max():.1%}, on {len(held_out)} problems")
    print(f"\nFor {model.source.__name__}:")
    print(*(f"    {name}={getattr(costs, name):.3g}," for name in free_constants(model)), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except kernelbed.KernelbedError as error:
        raise SystemExit(f"error: {error}") from None
