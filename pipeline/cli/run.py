"""`kernelbed [FILE.yaml] [KEY=VALUE ...]`: one run, or with -m a sweep."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline import __version__
from pipeline.cli.main import SUBCOMMANDS
from pipeline.errors import ConfigError, suggestion
from pipeline.resources import CONF

if TYPE_CHECKING:
    from pipeline.config.request import Request

_HYDRA_FLAGS = {
    ("--config-name", "-cn", "--config-path", "-cp"): "Give the experiment file itself: kernelbed FILE.yaml.",
    ("--info", "-i", "--hydra-help"): "Use --cfg job or --help.",
    ("--experimental-rerun",): "Use kernelbed replay RESULTS.h5.",
    ("--shell-completion", "-sc"): "--help lists the groups.",
}


def main(argv: list[str]) -> int:
    arguments = _parse(argv)
    file, overrides = file_and_overrides(arguments.words)

    from pipeline.cli.names import check_swept_names
    from pipeline.config.request import load_request

    request = load_request(file, overrides, arguments.multirun, arguments.config_dir)
    check_swept_names(request)
    if request.overruled:
        print(
            f"{', '.join(request.overruled)}: the file's own value is used. Hydra would let a group after _self_ win; "
            "here a file's values always beat the groups that it chooses.",
            file=sys.stderr,
        )
    if arguments.cfg:
        return _print_config(request, arguments.resolve, arguments.package)
    if request.skips_own_sweep:
        print("Running one case. Add -m to sweep the experiment's hydra.sweeper.params.", file=sys.stderr)
    if arguments.dry_run:
        from pipeline.cli.dry_run import dry_run

        return dry_run(request)

    from pipeline.cli.progress import run_and_report

    return run_and_report(request)


def _parse(argv: list[str]) -> argparse.Namespace:
    for flag in (word.partition("=")[0] for word in argv):
        for flags, advice in _HYDRA_FLAGS.items():
            if flag in flags:
                raise ConfigError(f"{flag}: this flag of Hydra's is not supported. {advice}")
    parser = argparse.ArgumentParser(
        prog="kernelbed",
        usage="kernelbed [-m] [FILE.yaml] [KEY=VALUE ...]\n       kernelbed COMMAND ...",
        description="Compile, verify, time and record a CUDA kernel. With no file, it runs a built-in GEMM.",
        epilog=_epilog(),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("words", nargs="*", help=argparse.SUPPRESS)
    actions = [
        parser.add_argument("-m", "--multirun", action="store_true", help="sweep KEY=A,B,C and KEY=range(1,9)"),
        parser.add_argument("--dry-run", action="store_true", help="list the cases and run none"),
        parser.add_argument("-c", "--cfg", metavar="job", help="print the config and run nothing"),
        parser.add_argument("--resolve", action="store_true", help="with --cfg: resolve ${...}"),
        parser.add_argument("-p", "--package", metavar="KEY", help="with --cfg: print only this part"),
        parser.add_argument(
            "-cd", "--config-dir", action="append", default=[], type=Path, metavar="DIR", help="more config groups"
        ),
        parser.add_argument("--version", action="version", version=f"kernelbed {__version__}"),
    ]
    parser.add_argument("-r", "--run", action="store_true", help=argparse.SUPPRESS)
    arguments, unknown = parser.parse_known_intermixed_args(argv)
    if unknown:
        flags_known = ["--help", *(action.option_strings[-1] for action in actions)]
        flag = unknown[0].partition("=")[0]
        raise ConfigError(
            f"{flag}: no such flag. {suggestion(flag, flags_known)} Config keys take no dashes: KEY=VALUE."
        )
    if arguments.cfg not in (None, "job"):
        raise ConfigError(f"--cfg {arguments.cfg}: only the job's config can be printed. Use --cfg job.")
    if (arguments.resolve or arguments.package) and not arguments.cfg:
        raise ConfigError(f"{'--resolve' if arguments.resolve else '--package'}: this needs --cfg job.")
    if arguments.run and arguments.multirun:
        raise ConfigError("--run: this contradicts --multirun. Use one of them.")
    return arguments


def _epilog() -> str:
    commands = [f"  {f'{name} {usage}':<35} {summary}" for name, (usage, summary) in SUBCOMMANDS.items()]
    groups = [
        f"  {folder.name + '=':<12} {', '.join(options)}"
        for folder in sorted(CONF.iterdir())
        if (options := sorted(file.stem for file in folder.glob("*.yaml")))
    ]
    return "\n".join(
        [
            "commands (each has --help):",
            *commands,
            "\ngroups:",
            *groups,
            "\nexamples:",
            "  kernelbed problem.m=4096 problem.n=4096 problem.k=4096 tensors=f16",
            "  kernelbed -m saxpy.yaml kernel.params.BLOCK=64,128,256",
            "\nexit status: 0 if a case ran and none failed, 1 otherwise, 2 for a bad command or config",
        ]
    )


def file_and_overrides(words: list[str]) -> tuple[Path | None, list[str]]:
    def is_file(word: str) -> bool:
        if "=" in word or word.startswith("~"):
            return word.lower().endswith((".yaml", ".yml")) and Path(word).is_file()
        return True

    files = [word for word in words if is_file(word)]
    if len(files) > 1:
        stray = next((word for word in files if not Path(word).is_file()), files[1])
        raise ConfigError(f"{stray}: a run takes one experiment file, and KEY=VALUE words with no spaces in them.")
    if files:
        _check_is_experiment(Path(files[0]))
    return (Path(files[0]) if files else None), [word for word in words if word not in files]


def _check_is_experiment(file: Path) -> None:
    if file.suffix == ".h5":
        raise ConfigError(f"{file}: this is a results file. Use kernelbed show or kernelbed replay.")
    if file.suffix in (".cu", ".cuh"):
        raise ConfigError(f"{file}: give the experiment file that names this source. `kernelbed new NAME` writes one.")
    if not file.exists():
        neighbours = [str(other) for other in file.parent.glob("*.y*ml")]
        shipped = [f"experiment={other.stem}" for other in CONF.glob("experiment/*.yaml") if other.stem == file.stem]
        if shipped and not file.suffix:
            raise ConfigError(f"{file}: no such file or command. Did you mean {shipped[0]}?")
        if file.suffix:
            raise ConfigError(f"{file}: no such file. {suggestion(str(file), neighbours) if neighbours else ''}")
        raise ConfigError(f"{file}: no such file or command. {suggestion(str(file), [*SUBCOMMANDS, *neighbours])}")


def _print_config(request: "Request", resolve: bool, package: str | None) -> int:
    from pipeline.config.request import dump
    from pipeline.config.tree import ABSENT, nearest_key, select

    case = request.resolve({})
    tree = case.tree if resolve else case.unresolved
    if package:
        if (part := select(tree, package)) is ABSENT:
            raise ConfigError(f"--package {package}: no such key. {nearest_key(tree, package)}")
        tree = part if isinstance(part, dict) else {package.rpartition(".")[2]: part}
    if request.axes:
        print(f"# The first case of a sweep over {', '.join(axis.key for axis in request.axes)}")
    print(dump(tree), end="")
    return 0
