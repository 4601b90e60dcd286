"""kernelbed show"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from pipeline.cli.layout import print_text, printable
from pipeline.cli.table import print_best_without_checks, print_case, print_problems_without_best, print_rows
from pipeline.errors import ConfigError
from pipeline.results.reader import Results, open_results
from pipeline.results.selection import best_rows, filter_rows, find_columns, sort_rows
from pipeline.results.wording import counted, status_counts

_CODE = {"sass": "machine code, among its source lines", "ptx": "PTX", "source": "text, as the compiler saw it"}


def main(argv: Sequence[str]) -> int:
    parser = ArgumentParser("kernelbed show", description="Print the cases of a results file, finished or not.")
    add_selection(parser)
    parser.add_argument("--columns", default="", metavar="COLUMN[,...]", help="more columns, such as registers")
    parser.add_argument("--case", metavar="ID", help="one case in full; the start of its id is enough")
    code = parser.add_mutually_exclusive_group()
    for kind, text in _CODE.items():
        code.add_argument(f"--{kind}", dest="code", action="store_const", const=kind, help=f"only the case's {text}")
    options = parser.parse_args(argv)
    if options.case is not None and (options.best or options.where or options.sort or options.columns):
        parser.error("--case shows one case, and goes with no other flag but --sass, --ptx or --source")
    console = Console()
    with open_results(options.results) as results:
        if options.code:
            _print_code(console, results, options)
            return 0
        if options.case is not None:
            print_case(console, results, options.case)
            return 0
        rows = matching_rows(results, options)
        extra = [
            *find_columns(results.table, options.columns, "--columns"),
            *find_columns(results.table, options.sort, "--sort"),
        ]
        print_rows(console, results.table, shown_rows(results, rows, options), extra)
        if options.best:
            if not results.table.objective.is_time:
                print_text(console, f"The best has {results.table.objective.words}.")
            print_problems_without_best(console, results.table, rows)
            print_best_without_checks(console, results.table, best_rows(results.table, rows))
        hidden = f" ({len(results) - len(rows):,} more do not match)" if len(rows) < len(results) else ""
        print_text(console, f"\n{status_counts(results.table, rows)}{hidden}")
        warn_if_unfinished(console, results)
    return 0


def _print_code(console: Console, results: Results, options: Namespace) -> None:
    from pipeline.cli.code import listings

    case = one_case(results, options, f"--{options.code}: this shows")
    for text in listings(results, case, options.code):
        print(*map(printable, text.rstrip("\n").split("\n")), sep="\n", file=console.file)


def one_case(results: Results, options: Namespace, opening: str) -> str:
    if options.case is not None:
        return str(options.case)
    rows = shown_rows(results, matching_rows(results, options), options)
    if len(rows) != 1:
        raise ConfigError(f"{opening} one case, and {len(rows):,} are selected. Choose one with --case ID.")
    return str(results.table["case"][rows[0]])


def add_selection(parser: ArgumentParser) -> None:
    parser.add_argument("results", type=Path, metavar="RESULTS.h5")
    parser.add_argument(
        "--best", action="store_true", help="only each problem's best passed case, by the sweep's objective"
    )
    parser.add_argument(
        "--where",
        "--filter",
        action="append",
        default=[],
        metavar="CONDITION",
        help="keep the cases that meet it: status=passed, 'm>=1024', BM=64,128, 'kernel!=gemm_*'; may be repeated",
    )
    parser.add_argument("--sort", default="", metavar="COLUMN[,...]", help="least first, such as time_ms")
    parser.add_argument("--descending", action="store_true", help="with --sort: greatest first")


def matching_rows(results: Results, options: Namespace) -> list[int]:
    rows = list(range(len(results)))
    for condition in options.where:
        rows = filter_rows(results.table, rows, condition)
    return rows


def shown_rows(results: Results, matching: list[int], options: Namespace) -> list[int]:
    rows = best_rows(results.table, matching) if options.best else matching
    return sort_rows(results.table, rows, find_columns(results.table, options.sort, "--sort"), options.descending)


def warn_if_unfinished(console: Console, results: Results) -> None:
    if results.unpublished:
        print_text(
            console,
            f"{results.path}: {counted(results.unpublished, 'case')} read from the journal of a run that is still "
            "going, or was cut short. Its command with output.resume=true finishes it.",
            "yellow",
        )
