"""The `kernelbed` command."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module

from pipeline.errors import KernelbedError, Status

# Each is a module of this package with `main(argv) -> int`, imported only when it is used.
SUBCOMMANDS = {
    "new": ("NAME", "write a kernel and its experiment file to start from"),
    "fuzz": ("FILE.yaml [KEY=VALUE ...]", "try awkward sizes, and shrink a failure"),
    "show": ("RESULTS.h5", "the table; --best for each problem; --case ID"),
    "compare": ("OLD.h5 NEW.h5", "faster, slower or same, case by case"),
    "replay": ("RESULTS.h5 [KEY=VALUE ...]", "run again from the file alone and check the tensors"),
    "report": ("RESULTS.h5 -o PAGE.html", "plots"),
    "export": ("RESULTS.h5 -o FILE.csv", "also .json and .md; or --case ID -o NAME.cu"),
    "merge": ("A.h5 B.h5 -o ALL.h5", "one results file from several"),
    "profiler": ("--operation=Gemm ...", "cutlass_profiler's flags"),
}

BAD_COMMAND = 2
INTERRUPTED = 130  # 128 + the signal, as shells report it
BROKEN_PIPE = 141


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # collecting every imported module at exit takes 0.15 s
    words = list(sys.argv[1:] if argv is None else argv)
    command = words.pop(0) if words and words[0] in SUBCOMMANDS else "run"
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the terminal cannot show must not end a run
    try:
        status = _dispatch(command, words)
        sys.stdout.flush()
    except KernelbedError as error:
        print(f"error: {error}", file=sys.stderr)
        return BAD_COMMAND
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return BROKEN_PIPE
    return status


def exit_status(statuses: Collection[Status]) -> int:
    return int(any(status.failed for status in statuses) or not any(status.ran for status in statuses))


def _dispatch(command: str, words: list[str]) -> int:
    try:
        return int(import_module(f"pipeline.cli.{command}").main(words))
    except SystemExit as stop:  # argparse's way to end --help and a bad flag
        if isinstance(stop.code, str):
            raise KernelbedError(stop.code) from None
        return stop.code or 0
