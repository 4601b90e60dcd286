"""`--dry-run`: the cases that a command would run. It plans each, and compiles and writes nothing."""

from collections import Counter

from rich.console import Console

from pipeline.cli.layout import print_text, printable
from pipeline.config.request import Request
from pipeline.errors import ConfigError
from pipeline.results.wording import counted
from pipeline.stages.plan import Plan
from pipeline.sweep.ledger import DUPLICATE, NO_POINT_LEFT, PRUNED
from pipeline.sweep.planner import as_outcome, plan_point
from pipeline.sweep.search import Search
from pipeline.sweep.space import constraints_of, count_points, dimensions_of, is_search, points_of


def dry_run(request: Request) -> int:
    console, dimensions = Console(), dimensions_of(request)
    if is_search(request.base.sweep):
        print_text(console, Search(request.base.sweep.search, dimensions).describe())
        return 0
    count_points(dimensions)
    constraints = constraints_of(request)
    slots: set[str] = set()
    notes: Counter[str] = Counter()
    config_errors: list[ConfigError] = []
    for point in points_of(dimensions):
        case = plan_point(request, point, constraints)
        if case is None or case.slot in slots:
            notes[DUPLICATE if case else PRUNED] += 1
            continue
        slots.add(case.slot)
        line = f"{case.case[:8]}  {point}"
        if not isinstance(case.plan, Plan):
            outcome = as_outcome(case.plan)
            line += f"  ({outcome.status}: {outcome.message.splitlines()[0]})"
            if isinstance(case.plan, ConfigError):
                config_errors.append(case.plan)
        print(printable(line.rstrip()))
    if len(config_errors) == len(slots):
        raise config_errors[0] if slots else ConfigError(NO_POINT_LEFT)
    print("; ".join([counted(len(slots), "case"), *(f"{count:,} {note}" for note, count in notes.items())]))
    return 0
