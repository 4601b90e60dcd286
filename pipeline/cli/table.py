"""Cases on the terminal: many as a table, one in detail."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from rich.console import Console

from pipeline.cli.layout import TextColumn, print_fields, print_table, print_text
from pipeline.results import wording
from pipeline.results.columns import ERRORS, all_columns, without_old_names
from pipeline.results.reader import Results
from pipeline.results.record import CaseRecord, Outcome, Value, Verification
from pipeline.results.selection import contests, ranked_rows, warned_rows
from pipeline.results.summary import Summary, as_text
from pipeline.results.wording import counted, duration, figure


def print_problems_without_best(console: Console, summary: Summary, rows: list[int]) -> None:
    if count := sum(not ranked_rows(summary, group) for group in contests(summary, rows)):
        needed = "passed, timed case" if summary.objective.is_time else f"passed case with {summary.objective.column}"
        print_text(console, f"No best for {counted(count, 'problem')}: only a {needed} can be best.", "yellow")


def print_best_without_checks(console: Console, summary: Summary, best: list[int]) -> None:
    if count := sum(not summary["thorough"][row] for row in best):
        print_text(console, f"{count:,} of these had no thorough checks. See verify.thorough.", "yellow")


def print_outcome(console: Console, record: CaseRecord, path: Path | None = None) -> None:
    """One run's result, with any failure and warning in full."""
    print_fields(console, _outcome_fields(record))
    _print_explanation(console, record)
    if path:
        print_text(console, f"Results: {path}")


def print_case(console: Console, results: Results, case: str) -> None:
    """All that the file knows of one case."""
    found = results.case(case)
    record, outcome = found.record, found.record.outcome
    superseded = "yes: a later case has the same config, and other sources" if found.row["superseded"] else ""
    print_fields(console, [("case", record.case), ("superseded", superseded), *_outcome_fields(record)])
    _print_explanation(console, record)
    sections = {
        "Checks": list(_check_fields(outcome.verification)),
        "Tensors": [(name, _tensor_text(record, name)) for name in {**outcome.checksums, **outcome.tensors}],
        "Columns": list(_column_fields(outcome)),
        "Timing": [
            *((name, _samples_text(samples)) for name, samples in without_old_names(outcome.samples).items()),
            *((name, figure(value)) for name, value in without_old_names(outcome.timing).items()),
        ],
        "Provenance": [(name, as_text(value)) for name, value in record.provenance.items()],
    }
    for title, fields in sections.items():
        if fields:
            print_text(console, f"\n{title}", "bold")
            print_fields(console, [(f"  {label}", text) for label, text in fields])
    for title, text in {"Sources": "\n".join([*record.sources, *record.data_files]), "Config": record.config}.items():
        if text:
            print_text(console, f"\n{title}", "bold")
            print_text(console, text.rstrip(), indent="  ")


def print_rows(console: Console, summary: Summary, rows: list[int], extra: Sequence[str] = ()) -> None:
    """What the rows share, a table of the rest with any `extra` columns, then their causes and warnings."""
    if not rows:
        return
    shared, differing, following, figures = wording.brief_columns(summary, rows)
    heading = {name: summary[name][rows[0]] for name in shared}
    print_fields(console, wording.setting_fields(heading))
    print_text(console, "")
    names = list(dict.fromkeys(["case", "status", *differing, *figures, *extra]))
    columns = [
        TextColumn(
            title,
            wording.column_text(summary, name, rows),
            is_figure=summary.kind(name) in ("int", "float"),
            is_verdict=name == "status",
            folds=name not in ("case", "status", *figures),
        )
        for name, title in zip(names, wording.titles(summary, names), strict=True)
    ]
    print_table(console, columns)
    if hidden := [short for name, short in wording.short_names(following).items() if name not in extra]:
        print_text(console, f"These differ too (`kernelbed show --columns` adds them): {', '.join(hidden)}", "dim")
    _print_notes(console, summary, rows)


def _print_notes(console: Console, summary: Summary, rows: list[int]) -> None:
    """Each cause and each warning once, with the cases that have it."""
    notes: dict[tuple[str, str], list[int]] = {}
    statuses, messages = summary["status"], summary["message"]
    for row in rows:
        if messages[row]:
            notes.setdefault((str(statuses[row]), as_text(messages[row]).partition("\n")[0]), []).append(row)
    notes |= {("warning", warning): group for warning, group in warned_rows(summary, rows).items()}
    firsts = wording.column_text(summary, "case", [group[0] for group in notes.values()])
    lines = [
        f"{kind} ({case}{f' and {len(group) - 1:,} more' if group[1:] else ''}): {text}"
        for ((kind, text), group), case in zip(notes.items(), firsts, strict=True)
    ]
    if lines:
        print_text(console, "\n".join(["", *lines]), hanging="")


def _outcome_fields(record: CaseRecord) -> list[tuple[str, str]]:
    metrics = {name: value for name, value in without_old_names(record.outcome.metrics).items() if value == value}
    if "peak_tflops" not in metrics:  # earlier files do not name the limit
        metrics.setdefault("peak_limit", "bandwidth")
    lines: dict[str, list[str]] = {"error": [], "time": [_time_text(record, metrics)]}
    columns = all_columns(record.outcome.columns).values()
    said = [column for column in columns if column.line and wording.is_worth_saying(column, metrics.get(column.name))]
    lines |= {column.line: [] for column in said if column.line not in lines}
    for column in sorted(said, key=lambda column: not column.in_table):  # a line starts with its main figure
        lines[column.line].append(wording.phrase(column, metrics))
    measured = [(label, ", ".join(filter(None, parts))) for label, parts in lines.items()]
    return [("status", str(record.outcome.status)), *wording.setting_fields(record.columns), *measured]


def _column_fields(outcome: Outcome) -> Iterator[tuple[str, str]]:
    columns = all_columns(outcome.columns)
    for name, value in without_old_names(outcome.metrics).items():
        column = columns.get(name)
        if not (column and column.line and "\n" in str(value)):  # a paragraph stands above already
            yield name, wording.value_text(column, value) + (f"  ({column.description})" if column else "")


def _time_text(record: CaseRecord, metrics: Mapping[str, Value]) -> str:
    if "time_ms" not in metrics:
        return ""
    text = duration(metrics["time_ms"])
    if wording.on_host(record.columns.get("device")):
        text += " host time, which says nothing of a GPU"
    if samples := record.outcome.samples.get("samples_ms"):
        text += f"\nmedian of {counted(len(samples), 'sample')}"
        if "time_ms_low" in metrics and "time_ms_high" in metrics:
            text += f", 95% interval {duration(metrics['time_ms_low'])} to {duration(metrics['time_ms_high'])}"
    if "kernel_time_ms" in metrics:
        text += f"\nthe kernels themselves take {duration(metrics['kernel_time_ms'])}"
    if metrics.get("time_overhead_ms"):
        text += f"\nan empty kernel reads {duration(metrics['time_overhead_ms'])}, which is not taken off"
    return text


def _print_explanation(console: Console, record: CaseRecord) -> None:
    outcome = record.outcome
    if outcome.message:
        print_text(console, f"\n{outcome.message.rstrip()}", "red" if outcome.status.failed else "none")
    for warning in outcome.warnings:
        print_text(console, f"warning: {warning}", "yellow")


def _check_fields(checks: Mapping[str, Verification], indent: str = "") -> Iterator[tuple[str, str]]:
    for name, check in checks.items():
        verdict = "passed" if check.passed else f"FAILED, {check.mismatches:,} mismatches"
        errors = f"max abs {figure(float(check.max_abs_error), 3)}, max rel {figure(float(check.max_rel_error), 3)}"
        if "allowance_used" in check.attrs:
            errors = f"{wording.phrase(ERRORS['allowance_used'], check.attrs)}, {errors}"
        stored = f"; stored: {', '.join(check.tensors)}" if check.tensors else ""
        yield indent + name, f"{verdict}, {errors}{stored}"
        yield from _check_fields(check.parts, indent + "  ")


def _tensor_text(record: CaseRecord, name: str) -> str:
    tensor = record.outcome.tensors.get(name)
    stored = f"stored, {tensor.dtype} {' x '.join(map(str, tensor.shape))}" if tensor else "not stored"
    return f"{stored}, checksum {record.outcome.checksums[name]}" if name in record.outcome.checksums else stored


def _samples_text(samples: Sequence[float]) -> str:
    return f"{len(samples)}, from {duration(min(samples))} to {duration(max(samples))}" if samples else ""
