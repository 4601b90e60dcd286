"""kernelbed export"""

from argparse import ArgumentParser
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import h5py
from rich.console import Console

from pipeline.cli.layout import print_text
from pipeline.cli.show import add_selection, matching_rows, shown_rows, warn_if_unfinished
from pipeline.errors import ConfigError
from pipeline.results.export import FORMATS
from pipeline.results.reader import open_results
from pipeline.results.whole_files import replacing
from pipeline.results.wording import counted


def main(argv: Sequence[str]) -> int:
    parser = ArgumentParser("kernelbed export", description="Write the summary as CSV, JSON or Markdown.")
    add_selection(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=", ".join(FORMATS))
    options = parser.parse_args(argv)
    if not (render := FORMATS.get(options.output.suffix.lower())):
        raise ConfigError(f"-o: the name {options.output} gives no format. End it in one of {', '.join(FORMATS)}.")
    console = Console()
    with open_results(options.results) as results:
        rows = shown_rows(results, matching_rows(results, options), options)
        write_output(options.output, render(results.table, rows))
        warn_if_unfinished(console, results)
    print_text(console, f"Wrote {counted(len(rows), 'case')} to {options.output}")
    return 0


def write_output(path: Path, text: str) -> None:
    """Exports and pages can be made again, so they are replaced. Results cannot."""
    try:
        if h5py.is_hdf5(path):
            raise ConfigError(f"-o: {path} is an HDF5 file, and is never overwritten. Choose another name.")
        path.parent.mkdir(parents=True, exist_ok=True)
        is_stream = path.exists() and not path.is_file()  # such as /dev/stdout
        with nullcontext(path) if is_stream else replacing(path) as target:
            target.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
    except OSError as error:
        raise ConfigError(f"-o: cannot write {path}: {error.strerror}. Choose a writable folder with room.") from error
