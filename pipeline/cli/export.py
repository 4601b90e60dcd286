"""kernelbed export"""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import h5py
from rich.console import Console

from pipeline.cli.layout import print_text
from pipeline.cli.show import add_selection, matching_rows, one_case, shown_rows, warn_if_unfinished
from pipeline.errors import ConfigError
from pipeline.results.export import FORMATS
from pipeline.results.reader import open_results
from pipeline.results.whole_files import replacing
from pipeline.results.wording import counted

_SUFFIXES = ", ".join((*FORMATS, ".cu"))


def main(argv: Sequence[str]) -> int:
    parser = ArgumentParser(
        "kernelbed export",
        description="Write the summary as CSV, JSON or Markdown; or one case's kernel and launcher as a .cu file.",
    )
    add_selection(parser)
    parser.add_argument("--case", metavar="ID", help="only this case; the start of its id is enough")
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="FILE", help=_SUFFIXES)
    options = parser.parse_args(argv)
    if options.case is not None and (options.best or options.where):
        parser.error("--case chooses one case, and goes with neither --best nor --where")
    console, suffix = Console(), options.output.suffix.lower()
    if suffix == ".cu":
        return _export_kernel(console, options)
    if not (render := FORMATS.get(suffix)):
        raise ConfigError(f"-o: the name {options.output} gives no format. End it in one of {_SUFFIXES}.")
    with open_results(options.results) as results:
        rows = shown_rows(results, matching_rows(results, options), options)
        if options.case is not None:
            rows = [results.table.row_of[results.case(options.case).id]]
        write_output(options.output, render(results.table, rows))
        warn_if_unfinished(console, results)
    print_text(console, f"Wrote {counted(len(rows), 'case')} to {options.output}")
    return 0


def _export_kernel(console: Console, options: Namespace) -> int:
    from pipeline.calls.export.file import export_case, is_exported

    path = options.output
    if path.is_file() and not is_exported(path):
        raise ConfigError(f"-o: {path} is there already, and is no earlier export. Choose another name.")
    with open_results(options.results) as results:
        exported = export_case(results, one_case(results, options, "-o: a .cu file holds"), path)
    write_output(path, exported.text)
    print_text(console, f"Wrote {path}, which has\n  {exported.declaration}")
    for note in exported.notes:
        print_text(console, note, "yellow")
    if objection := exported.objection(path):
        print_text(console, f"nvcc refuses it as it stands:\n{objection}", "red")
    return int(bool(objection))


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
