"""`kernelbed profiler`: cutlass_profiler's command line for its GEMMs and Conv2d."""

import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline import __version__
from pipeline.cli.main import exit_status
from pipeline.cli.profiler.flags import Flags
from pipeline.errors import ConfigError, Status

if TYPE_CHECKING:
    from pipeline.cli.profiler.report import Row
    from pipeline.config.request import Request, Resolved
    from pipeline.subjects.protocol import Subject

HELP = """\
usage: kernelbed profiler [--FLAG=VALUE ...] [KEY=VALUE ...]

cutlass_profiler's flags for GEMMs and convolutions, run on kernelbed's own kernels. A flag that cannot be honoured
is named on stderr. KEY=VALUE words are kernelbed's own, such as device=host.

problem   --operation=Gemm|SparseGemm  --m --n --k (8,32:80:32 or rand:min:max:count)  --A --B --C --D (f16:column)
          --alpha --beta --batch_count --accum
          --operation=BlockwiseGemm  as Gemm, in fp8 with block scales
          --operation=GroupedGemm  --m --n --k --num_groups, or --problem-sizes=[MxNxK][MxNxK] or --problem-sizes-file
          --operation=Conv2d  --conv_kind=fprop|dgrad|wgrad  --n --h --w --c --k --r --s --g  --pad_h --pad_w
          --stride_h --stride_w --dilation_h --dilation_w  --Activation --Filter --Output (f16:nhwc)
kernel    --kernels --op_class --cta_m --cta_n --cta_k --cluster_m --cluster_n --inst_m --inst_n --inst_k
          --stages --split_k_slices --swizzle_size
data      --dist=uniform,min:-4,max:4  --seed --initialization-enabled --initialization-provider
checking  --verification-enabled --verification-providers --verification-required --save-workspace
timing    --profiling-enabled --warmup-iterations --profiling-iterations --profiling-duration --min-iterations
          --workspace-count --providers
output    --output --append --tags --junit-output --verbose --sort-results-flops-per-byte --sort-results-flops-per-sec
other     --mode=profile|dry_run|trace --devices --device-info --version
          --print-config   print the experiment that the flags stand for, and run nothing"""

_IS_DRY = {"profile": False, "trace": False, "dry_run": True, "dry": True, "enumerate": True}


def main(argv: list[str]) -> int:
    flags = Flags(["--help"] if "-h" in argv else argv)
    if flags.switch("help") or flags.switch("version"):
        print(HELP if flags.switch("help") else f"kernelbed {__version__}")
        return 0
    if flags.switch("device-info"):
        return _print_devices()

    from pipeline.cli.profiler.config import translate
    from pipeline.cli.profiler.report import make_row
    from pipeline.config.request import dump, request_from_experiment

    job = translate(flags)
    report = _Report(flags, job.kind)
    is_dry, prints_config = flags.choice("mode", _IS_DRY, "profile"), flags.switch("print-config")
    must_verify = flags.switch("verification-required")
    for always_on in ("error-if-nothing-is-profiled", "error-on-no-match"):
        flags.switch(always_on)
    flags.refuse_unread(flags.text("operation", "Gemm"))
    _print_notes(job.notes)

    request = request_from_experiment(job.settings, flags.overrides)
    if prints_config:
        if flags.overrides:
            print(f"# Run it with: {' '.join(flags.overrides)}")
        print(dump(job.experiment()), end="")
        return 0
    cases = _cases(request, job.points())
    measured = [{} for _ in cases] if is_dry else _run(cases, report.is_verbose)
    report.write([make_row(job.kind, case.config, row) for case, row in zip(cases, measured, strict=True)])
    if is_dry:
        return 0
    statuses = [Status(row["status"]) for row in measured]
    if must_verify and Status.NOT_VERIFIED in statuses:
        print("--verification-required: a case was not verified.", file=sys.stderr)
        return 1
    return exit_status(statuses)


def _cases(request: "Request", points: Iterable[dict[str, Any]]) -> list["Resolved"]:
    """A tunable that the kernel for a problem does not have is left out, and named."""
    from pipeline.cli.profiler.translation import TUNABLES

    cases = []
    notes: dict[str, None] = {}
    for point in ({key: value for key, value in point.items() if not request.sets(key)} for point in points):
        case = request.resolve(point)
        given = {flag: f"kernel.params.{name}" for flag, name in TUNABLES.items() if name in case.config.kernel.params}
        if given and (kernel := _kernel_by_rule(request.resolve(point | dict.fromkeys(given.values())))):
            lacking = {flag: key for flag, key in given.items() if TUNABLES[flag] not in kernel.params}
            notes |= {f"--{flag} is not applied to {kernel.name}, which has no such tunable.": None for flag in lacking}
            case = request.resolve(point | {key: None for key in lacking.values() if not request.sets(key)})
        cases.append(case)
    _print_notes(notes)
    return cases


def _kernel_by_rule(case: "Resolved") -> "Subject | None":
    from pipeline.operations.plan import Plan
    from pipeline.sweep.planner import plan_resolved
    from pipeline.sweep.space import Point

    plan = plan_resolved(case, Point()).plan
    return plan.subject if isinstance(plan, Plan) else None


def _print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)


def _run(cases: list["Resolved"], is_verbose: bool) -> list[dict[str, Any]]:
    """Each case's summary row, in the order of `cases`."""
    from pipeline.cli.progress import report_cases
    from pipeline.operations.plan import Plan
    from pipeline.results.reader import open_results
    from pipeline.sweep.planner import plan_resolved
    from pipeline.sweep.run import run_cases
    from pipeline.sweep.space import Point

    path = report_cases(cases, cases[0].config)[1] if is_verbose else run_cases(cases, cases[0].config)
    rows: list[dict[str, Any]] = []
    with open_results(path) as results:
        by_slot = {case.row["slot"]: case for case in results}
        for planned in (plan_resolved(case, Point()) for case in cases):
            case = by_slot[planned.slot]
            kernel = planned.plan.subject if isinstance(planned.plan, Plan) else None
            rows.append(case.row | {"math": getattr(kernel, "math", None)})
            if not is_verbose and case.message and case.status not in (Status.PASSED, Status.NOT_VERIFIED):
                print(f"problem {len(rows)}: {case.status}: {case.message.splitlines()[0]}", file=sys.stderr)
    return rows


class _Report:
    """Checks where the report goes before anything runs."""

    def __init__(self, flags: Flags, kind: str) -> None:
        from pipeline.cli.profiler.report import COLUMNS, check_appendable, report_path
        from pipeline.results.export import spreadsheet_text

        pairs = [item.partition(":") for item in flags.items("tags")]
        self.tags = {spreadsheet_text(name): spreadsheet_text(value) for name, _, value in pairs}
        if len(self.tags) < len(pairs) or self.tags.keys() & {"", "message", "test case", *COLUMNS[kind]}:
            raise ConfigError("--tags: write column:value,... with column names that are new and different.")
        self.columns = [*self.tags, *COLUMNS[kind]]
        self.is_verbose = flags.switch("verbose", True)
        self.by_intensity = flags.switch("sort-results-flops-per-byte")
        self.by_speed = flags.switch("sort-results-flops-per-sec")
        self.csv: Path | None = None
        self.junit: Path | None = None
        if given := flags.text("output"):
            self.csv = report_path("--output", given, ".csv", f".{kind}.csv")
        if given := flags.text("junit-output"):
            self.junit = report_path("--junit-output", given, ".junit.xml", f".{kind}.junit.xml")
        self.appends = flags.switch("append")
        if self.appends and self.csv and self.csv.exists():
            check_appendable(self.csv, self.columns)

    def write(self, rows: list["Row"]) -> None:
        from pipeline.cli.profiler.report import write_csv, write_junit

        rows = [row | self.tags | {"Problem": number} for number, row in enumerate(rows, 1)]
        try:
            if self.junit:
                write_junit(self.junit, rows)
            if self.csv:
                with self.csv.open("a" if self.appends else "w", encoding="utf-8", newline="") as file:
                    write_csv(file, self.columns, rows, with_header=file.tell() == 0)
        except OSError as error:
            raise ConfigError(f"{error.filename or self.csv}: {error.strerror}.") from None
        if self.is_verbose and self.csv:
            print(f"CSV: {self.csv}")
        elif self.is_verbose:
            if self.by_intensity:
                rows.sort(key=lambda row: row["Flops"] / max(row["Bytes"], 1))
            elif self.by_speed:
                rows.sort(key=lambda row: -float(row["GFLOPs"] or 0))
            write_csv(sys.stdout, self.columns, rows)


def _print_devices() -> int:
    from pipeline.device.discovery import find_devices

    for facts in find_devices().devices:
        print(*(f"{name}: {value}" for name, value in asdict(facts).items()), sep="\n", end="\n\n")
    return 0
