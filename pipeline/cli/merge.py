"""kernelbed merge"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from pipeline.cli.layout import print_text, progress_bar
from pipeline.results.merging import merge
from pipeline.results.wording import status_counts


def main(argv: Sequence[str]) -> int:
    description = "Write one new results file with the cases of several. Where two have a case, the later file wins."
    parser = ArgumentParser("kernelbed merge", description=description)
    parser.add_argument("results", type=Path, nargs="+", metavar="RESULTS.h5")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="ALL.h5", help="never overwritten")
    options = parser.parse_args(argv)
    with progress_bar("merging") as progress:
        summary = merge(options.results, options.output, progress)
    print_text(Console(), f"{status_counts(summary, range(len(summary)))}\nResults: {options.output}")
    return 0
