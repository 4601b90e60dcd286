"""kernelbed report"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from pipeline.cli.export import write_output
from pipeline.cli.layout import print_text
from pipeline.cli.show import warn_if_unfinished
from pipeline.results.reader import open_results
from pipeline.results.report import render_report


def main(argv: Sequence[str]) -> int:
    parser = ArgumentParser("kernelbed report", description="Plot a results file on one page that works offline.")
    parser.add_argument("results", type=Path, metavar="RESULTS.h5")
    parser.add_argument("-o", "--output", type=Path, metavar="PAGE.html", help="default: RESULTS.html, beside the file")
    options = parser.parse_args(argv)
    console = Console()
    with open_results(options.results) as results:
        page = options.output or options.results.with_suffix(".html")
        write_output(page, render_report(results))
        warn_if_unfinished(console, results)
    print_text(console, f"Wrote {page}")
    return 0
