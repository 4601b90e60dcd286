"""`--dry-run`: the cases that a command would run. It compiles and writes nothing."""

from collections import Counter
from contextlib import suppress

from pipeline.cli.layout import printable
from pipeline.config.request import Request
from pipeline.errors import ConfigError
from pipeline.operations.plan import Plan
from pipeline.results.wording import counted
from pipeline.sweep.identity import short_hash
from pipeline.sweep.ledger import DUPLICATE, NO_POINT_LEFT, PRUNED
from pipeline.sweep.planner import as_outcome, plan_point, satisfies
from pipeline.sweep.search import Search
from pipeline.sweep.space import Point, constraints_of, count_points, dimensions_of, is_search, points_of

MOST_PLANNED = 200  # planning a case takes several times as long as listing it


def dry_run(request: Request) -> int:
    dimensions = dimensions_of(request)
    if is_search(request.base.sweep):
        print(Search(request.base.sweep.search, dimensions).describe())
        return 0
    count_points(dimensions)
    constraints = constraints_of(request)
    listed: set[str] = set()
    skips: Counter[str] = Counter()
    config_errors: list[ConfigError] = []
    for point in points_of(dimensions):
        identity = _identity(request, point, constraints)
        if identity is None or identity in listed:
            skips[DUPLICATE if identity else PRUNED] += 1
            continue
        line = str(point) or "the config as it is"
        # It goes on planning while every case is in error, to see whether the command is at fault.
        is_planned = len(listed) < MOST_PLANNED or len(config_errors) == len(listed)
        if is_planned and (case := plan_point(request, point, constraints)) and not isinstance(case.plan, Plan):
            outcome = as_outcome(case.plan)
            line += f"  ({outcome.status}: {outcome.message.splitlines()[0]})"
            if isinstance(case.plan, ConfigError):
                config_errors.append(case.plan)
        listed.add(identity)
        print(printable(line))
    if len(config_errors) == len(listed):
        raise config_errors[0] if listed else ConfigError(NO_POINT_LEFT)
    print("; ".join([counted(len(listed), "case"), *(f"{count:,} {reason}" for reason, count in skips.items())]))
    return 0


def _identity(request: Request, point: Point, constraints: list[str]) -> str | None:
    """None for a point that a constraint rules out."""
    with suppress(ConfigError):  # planning reports it
        resolved = request.resolve(point.values)
        return short_hash(resolved.tree) if satisfies(resolved.config, constraints) else None
    return str(point)
