"""kernelbed merge"""

from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from rich.console import Console

from pipeline.cli.layout import print_text
from pipeline.errors import ConfigError
from pipeline.results.reader import open_results
from pipeline.results.wording import status_counts
from pipeline.results.writer import merge


def main(argv: Sequence[str]) -> int:
    description = "Write one new results file with the cases of several. Where two have a case, the later file wins."
    parser = ArgumentParser("kernelbed merge", description=description)
    parser.add_argument("results", type=Path, nargs="+", metavar="RESULTS.h5")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="ALL.h5", help="never overwritten")
    options = parser.parse_args(argv)
    merge(options.results, options.output)
    if not options.output.exists():
        raise ConfigError(f"{options.results[0]}: there is no case to merge.")
    with open_results(options.output) as results:
        print_text(Console(), f"{status_counts(results.table, range(len(results)))}\nResults: {options.output}")
    return 0
