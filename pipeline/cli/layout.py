"""Aligned text for the terminal. Nothing is cut and nothing is markup; rich's tables take a millisecond a row."""

import os
import re
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from pipeline.errors import Status

_GAP = "  "
_NEVER_FOLDED = 2  # the case and its verdict
_BAR_INTERVAL_S = 0.1
_PLAIN_LINE_INTERVAL_S = 5
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f\ud800-\udfff]")
_COLOURS = {status.value: "bold red" if status.failed else "yellow" for status in Status}
_COLOURS |= {
    "passed": "green",
    "faster": "green",
    "same": "none",
    **dict.fromkeys(("slower", "broken", "unverified"), "bold red"),
}


@dataclass(frozen=True)
class TextColumn:
    title: str
    cells: list[str]
    is_figure: bool = False
    is_verdict: bool = False  # coloured by its first word
    folds: bool = False  # moves to a line of its own, as title=value, when the table is too wide


def printable(text: str) -> str:
    """Escape sequences in a name or a message must not reach the terminal."""
    return text if text.isprintable() else _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def print_text(console: Console, text: str, style: str = "none", indent: str = "", hanging: str | None = None) -> None:
    """Wraps between words only, so that a path stays whole."""
    lines = _wrapped(console, text, indent, indent if hanging is None else hanging)
    _emit(console, (Segment(f"{line}\n", Style.parse(style)) for line in lines))


def print_fields(console: Console, fields: Sequence[tuple[str, str]]) -> None:
    """Labels and their values, one under the other. Empty values are left out."""
    width = max(len(printable(label)) for label, _ in fields)
    for label, text in fields:
        if text:
            style = str(_colour(text)) if label == "status" else "none"
            print_text(console, text, style, printable(label).ljust(width) + _GAP, " " * width + _GAP)


def print_table(console: Console, columns: Sequence[TextColumn]) -> None:
    padded = [_padded(column) for column in columns]

    def is_too_wide() -> bool:
        titles = (cells[0] for at, cells in enumerate(padded) if at not in away)
        return _has_margin(console) and cell_len(_GAP.join(titles)) > console.width

    away: set[int] = set()
    if is_too_wide():
        away.update(at for at, column in enumerate(columns) if column.folds)
    for at in range(len(columns) - 1, _NEVER_FOLDED - 1, -1):  # then the rest, from the right
        if is_too_wide():
            away.add(at)
    folded = [columns[at] for at in sorted(away)]
    kept = [cells for at, cells in enumerate(padded) if at not in away]
    verdict = next((index for index, column in enumerate(columns) if column.is_verdict), 0)
    title, *rows = zip(*kept, strict=True)
    segments = [Segment(_GAP.join(title).rstrip() + "\n", Style(bold=True))]
    for index, row in enumerate(rows):
        line, start = _GAP.join(row).rstrip(), len(_GAP.join((*row[:verdict], "")))
        end = start + len(row[verdict])
        segments += Segment(line[:start]), Segment(line[start:end], _colour(row[verdict])), Segment(f"{line[end:]}\n")
        if folded:
            words = [printable(f"{column.title}={column.cells[index]}") for column in folded if column.cells[index]]
            segments += (Segment(f"{line}\n", Style.parse("dim")) for line in _packed(words, console.width))
    _emit(console, segments)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """Gives a function to call, as often as one likes, with the share done. A log gets a line now and then instead."""
    from rich.progress import Progress

    console, shown_at = Console(stderr=True), time.monotonic()
    interval = _BAR_INTERVAL_S if console.is_terminal else _PLAIN_LINE_INTERVAL_S

    def show(share: float) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at >= interval:
            shown_at = time.monotonic()
            bar.update(task, completed=share)
            if not console.is_terminal:
                print_text(console, f"{label}: {share:.0%}")

    with Progress(console=console, transient=True, refresh_per_second=4, disable=not console.is_terminal) as bar:
        task = bar.add_task(label, total=1)
        yield show


def _emit(console: Console, segments: Iterable[Segment]) -> None:
    console.print(Segments(segments), crop=False, end="")


def _has_margin(console: Console) -> bool:
    """A pipe has no right margin, so there each case keeps to one line, for grep."""
    return console.is_terminal or "COLUMNS" in os.environ


def _wrapped(console: Console, text: str, first: str, rest: str) -> list[str]:
    lines: list[str] = []
    for line in map(printable, text.replace("\r\n", "\n").split("\n")):
        indent = rest if lines else first
        if not _has_margin(console) or len(indent) + len(line) <= console.width:
            lines.append((indent + line).rstrip())
        else:
            wrapper = textwrap.TextWrapper(console.width, indent, rest, break_long_words=False, break_on_hyphens=False)
            lines += wrapper.wrap(line)
    return lines


def _packed(words: list[str], width: int) -> list[str]:
    lines: list[str] = []
    for word in words:
        if lines and len(lines[-1]) + len(word) < width:
            lines[-1] += f" {word}"
        else:
            lines.append(f"{_GAP * 2}{word}")
    return lines


def _padded(column: TextColumn) -> list[str]:
    texts = [printable(text) for text in (column.title, *column.cells)]
    lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
    width, pad = max(lengths), str.rjust if column.is_figure else str.ljust
    return [pad(text, width + len(text) - length) for text, length in zip(texts, lengths, strict=True)]


def _colour(text: str) -> Style:
    return Style.parse("dim" if "(superseded)" in text else _COLOURS.get(text.partition(" ")[0], "none"))
