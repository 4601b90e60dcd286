"""kernelbed compare"""

import gc
import math
from argparse import ArgumentParser, ArgumentTypeError
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from rich.console import Console

from pipeline.cli.layout import TextColumn, print_table, print_text, progress_bar
from pipeline.cli.show import warn_if_unfinished
from pipeline.errors import Status
from pipeline.results import wording
from pipeline.results.columns import ERRORS, SPEED, Column
from pipeline.results.comparison import DEFAULT_NOISE, Change, Verdict, compare
from pipeline.results.reader import open_results
from pipeline.results.selection import current_rows
from pipeline.results.summary import Summary, as_text
from pipeline.results.wording import counted


def main(argv: Sequence[str]) -> int:
    parser = ArgumentParser(
        "kernelbed compare", description="Say of each case whether it is faster, slower or the same."
    )
    parser.add_argument("old", type=Path, metavar="OLD.h5")
    parser.add_argument("new", type=Path, metavar="NEW.h5")
    parser.add_argument(
        "--threshold",
        type=_percentage,
        metavar="PERCENT",
        help="for CI: exit with 1 if a case is slower by more than this, is broken, missing or unverified",
    )
    parser.add_argument(
        "--noise",
        type=_percentage,
        default=DEFAULT_NOISE,
        metavar="PERCENT",
        help=f"a smaller change counts as the same, however steady the samples (default {DEFAULT_NOISE * 100:g})",
    )
    options = parser.parse_args(argv)
    console = Console()
    with ExitStack() as cleanup:
        gc.disable()  # large files make millions of objects and no cycles; searching them takes seconds
        cleanup.callback(gc.enable)
        with progress_bar("comparing") as progress:
            old, new = (cleanup.enter_context(open_results(path)) for path in (options.old, options.new))
            changes = compare(old, new, options.noise, progress)
        _print_changes(console, old.table, new.table, changes)
        _print_notes(console, changes)
        warn_if_unfinished(console, old)
        warn_if_unfinished(console, new)
    if options.threshold is None:
        return 0
    if count := sum(change.is_regression(options.threshold) for change in changes):
        kinds = (
            f"slower by more than {options.threshold * 100:g}%, broken, missing, unverified, or no longer timed alike"
        )
        print_text(console, f"{counted(count, 'regression')}: {kinds}", "red")
    return 1 if count else 0


def _percentage(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) < math.inf:
            return value / 100
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a percentage. Give one such as 5 or 2.5%")


def _print_changes(console: Console, old: Summary, new: Summary, changes: list[Change]) -> None:
    # Each case is described by its new row, or by its old one where it is missing.
    new_rows = [change.new_row for change in changes if change.new_row is not None]
    old_rows = [change.old_row for change in changes if change.new_row is None and change.old_row is not None]

    def described(name: str) -> list[str]:
        return wording.column_text(new, name, new_rows) + wording.column_text(old, name, old_rows)

    following = {name for side in (old, new) for name in wording.brief_columns(side, current_rows(side)).following}
    names = [name for name in ("device", "kernel", *new.settings, *old.settings) if name not in following]
    settings = {name: described(name) for name in dict.fromkeys(names) if len({*old[name], *new[name]}) > 1}
    settings = {name: cells for name, cells in settings.items() if len(set(cells)) > 1}
    columns = [
        TextColumn("case", described("case")),
        TextColumn("verdict", [str(change.verdict) for change in changes], is_verdict=True),
        *(
            TextColumn(title, cells, folds=True)
            for title, cells in zip(wording.titles(new, list(settings)), settings.values(), strict=True)
        ),
        TextColumn("old", [_result(old, change.old_row, change) for change in changes], is_figure=True),
        TextColumn("new", [_result(new, change.new_row, change) for change in changes], is_figure=True),
        TextColumn(
            "change", ["" if c.time_change is None else f"{c.time_change:+.1%}" for c in changes], is_figure=True
        ),
        TextColumn(
            "noise", ["" if change.noise is None else f"{change.noise:.1%}" for change in changes], is_figure=True
        ),
    ]
    for name in dict.fromkeys(name for side in (new, old) for name in wording.table_figures(side, current_rows(side))):
        if name not in SPEED | ERRORS:  # the verdict speaks for those
            column = (old.columns | new.columns).get(name, Column(name, name, ""))
            cells = _figures(column, old, new, changes)
            columns.append(TextColumn(column.title, cells, is_figure=True, folds=True))
    if any(change.code_changed for change in changes):
        words = {True: "changed", False: "same", None: ""}
        columns.append(TextColumn("code", [words[change.code_changed] for change in changes], folds=True))
    if any(change.outputs for change in changes):
        columns.append(TextColumn("changed", [",".join(change.outputs) for change in changes], folds=True))
    print_table(console, columns)


def _figures(column: Column, old: Summary, new: Summary, changes: list[Change]) -> list[str]:
    before, after = ([wording.value_text(column, value) for value in side[column.name]] for side in (old, new))
    pairs = (
        ("" if c.old_row is None else before[c.old_row], "" if c.new_row is None else after[c.new_row]) for c in changes
    )
    return [" -> ".join(dict.fromkeys(pair)).strip() for pair in pairs]


def _result(summary: Summary, row: int | None, change: Change) -> str:
    if row is None:
        return ""
    status, time = summary["status"][row], summary["time_ms"][row]
    if time is None or status not in (Status.PASSED, Status.NOT_VERIFIED):
        return as_text(status)
    if change.is_by_kernel_time:
        return f"{wording.duration(summary['kernel_time_ms'][row])} kernel"
    return wording.timed(time, summary["device"][row])


def _print_notes(console: Console, changes: list[Change]) -> None:
    notes = Counter(difference for change in changes for difference in change.differences)
    notes.update(f"output changed: other values in {', '.join(change.outputs)}" for change in changes if change.outputs)
    notes.update("machine code changed" for change in changes if change.code_changed)
    print_text(console, "")
    if count := sum(change.code_changed is False for change in changes):
        print_text(console, f"the same machine code ({counted(count, 'case')})")
    for note, count in notes.items():
        print_text(console, f"{note} ({counted(count, 'case')})", "yellow", hanging="  ")
    counts = Counter(change.verdict for change in changes)
    if counts[Verdict.MISSING] + counts[Verdict.NEW] == len(changes):
        print_text(console, "The two files have no case in common.", "yellow")
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in Verdict if counts[verdict]]
    print_text(console, f"{counted(len(changes), 'case')}: {', '.join(parts)}")
