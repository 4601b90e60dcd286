"""`kernelbed replay`: run recorded cases again from the file alone, and check their tensors."""

import argparse
from collections.abc import Container, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from pipeline.cli.main import exit_status
from pipeline.errors import ConfigError, Status
from pipeline.resources import KERNELS

if TYPE_CHECKING:
    from rich.console import Console

    from pipeline.results.reader import Results
    from pipeline.results.record import CaseRecord

IDENTICAL = "bit-identical"
TOLERATED = "within tolerance (the kernel is not deterministic)"
REROUNDED = "within tolerance (recorded before the host device rounded as a GPU does)"
UNJUDGED = "other values (a workspace, behind outputs that pass)"
_REPRODUCED = (IDENTICAL, TOLERATED, REROUNDED, UNJUDGED)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="kernelbed replay",
        description="Run recorded cases again from the file alone. This executes the code that the file holds.",
        epilog="Exit status: 0 if a case ran, none failed and every tensor was reproduced. "
        "Give output.path=NEW.h5 to keep the new results.",
    )
    parser.add_argument("results", type=Path, metavar="RESULTS.h5")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="such as device=host")
    parser.add_argument("--case", action="append", metavar="ID", help="only this case; the start of an id will do")
    arguments = parser.parse_intermixed_args(argv)

    from rich.console import Console

    from pipeline.results.reader import open_results

    with open_results(arguments.results) as recorded, TemporaryDirectory(prefix="kernelbed-replay-") as scratch:
        cases = (
            [recorded.case(case).id for case in arguments.case] if arguments.case else [case.id for case in recorded]
        )
        if not cases:
            raise ConfigError(f"{arguments.results}: it holds no cases.")
        return _replay(Console(), recorded, cases, arguments.overrides, Path(scratch).resolve())


def _replay(console: "Console", recorded: "Results", cases: list[str], overrides: list[str], scratch: Path) -> int:
    from dataclasses import replace

    from pipeline.cli.layout import print_text
    from pipeline.results.reader import open_results
    from pipeline.sweep.planner import plan_resolved
    from pipeline.sweep.rebuild import Rebuilder
    from pipeline.sweep.run import run_cases
    from pipeline.sweep.space import Point
    from pipeline.tensor.dtypes import dtype

    rebuilder = Rebuilder(recorded, scratch, overrides)
    rebuilt = {
        record.case: rebuilder.rebuild(record)
        for record in map(recorded.record, cases)
        if record.sources or record.outcome.status.ran
    }
    passed_over = f" ({len(cases) - len(rebuilt)} never compiled)" if len(rebuilt) < len(cases) else ""
    print_text(console, f"Replaying {len(rebuilt)} of {len(recorded)} cases of {recorded.path}{passed_over}")
    if not rebuilt:
        return 1
    slots = {case: plan_resolved(resolved, Point()).slot for case, resolved in rebuilt.items()}
    base = next(iter(rebuilt.values())).config
    output = replace(base.output, path=base.output.path or str(scratch / "results.h5"))
    sampled = {index for index, case in enumerate(rebuilt) if recorded.case(case).row.get("thorough")}
    path = run_cases(list(rebuilt.values()), replace(base, output=output), sampled=sampled)

    changes: dict[str, None] = {}
    statuses, reproduced = [], 0
    with open_results(path) as replayed:
        by_slot = {case.row["slot"]: case.id for case in replayed}
        for case, slot in slots.items():
            old, new = recorded.record(case), replayed.record(by_slot[slot])
            changes |= dict.fromkeys(environment_changes(old, new))
            statuses.append(new.outcome.status)
            tensors = rebuilt[case].config.tensors.items()
            integers = [name for name, tensor in tensors if tensor.dtype and dtype(tensor.dtype).is_integer]
            workspace = [name for name, tensor in tensors if tensor.role == "workspace"]
            reproduced += _print_case(console, old, new, tensor_verdicts(old, new, integers, workspace))
    print_text(console, "\n  ".join(["Environment differs:", *changes]) if changes else "Environment: the same.")
    if overrides:
        print_text(console, f"Overrides: {' '.join(overrides)}")
    print_text(console, f"{reproduced} of {len(rebuilt)} cases reproduced.")
    if base.output.path:
        print_text(console, f"Results: {path}")
    return exit_status(statuses) if reproduced == len(rebuilt) else 1


def _print_case(console: "Console", old: "CaseRecord", new: "CaseRecord", verdicts: dict[str, str]) -> bool:
    from pipeline.cli.layout import print_text

    before, after = old.outcome.status, new.outcome.status
    change = "as recorded" if before == after else f"recorded as {before}"
    print_text(console, f"{old.case}  {new.columns.get('kernel', '')}  {after}, {change}", "bold")
    if after not in (Status.PASSED, Status.NOT_VERIFIED):
        print_text(console, new.outcome.message, indent="  ")
    width = max(map(len, verdicts), default=0)
    for name, verdict in verdicts.items():
        style = "none" if verdict in _REPRODUCED else "bold red"
        print_text(console, f"{name:<{width}}  {verdict}", style, indent="  ")
    return before.ran == after.ran and all(verdict in _REPRODUCED for verdict in verdicts.values())


def tensor_verdicts(
    old: "CaseRecord", new: "CaseRecord", integers: Container[str] = (), workspace: Container[str] = ()
) -> dict[str, str]:
    """If both runs passed on identical inputs, an output may differ that varies from launch to launch; and so may
    a float that the host device computed before it ran PTX."""
    before, after = old.outcome, new.outcome
    names = [name for name in before.checksums if name in after.checksums or not name.startswith("workspace_")]
    changed = {name for name in names if after.checksums.get(name) != before.checksums[name]}
    varies = any(not outcome.metrics.get("deterministic", True) for outcome in (before, after))
    both_passed = before.status == after.status == Status.PASSED
    checked = before.verification.keys() & after.verification.keys()
    was_cxx = old.provenance.get("device") == "host" and "host_runs" not in old.provenance
    same_inputs = all(name in checked or name in workspace or name.startswith("workspace_") for name in changed)

    def verdict(name: str) -> str:
        if name not in changed:
            return IDENTICAL
        if name not in after.checksums:
            return "not made by this replay"
        if both_passed and same_inputs and (varies or (was_cxx and name not in integers)):
            return UNJUDGED if name not in checked else TOLERATED if varies else REROUNDED
        if varies and Status.NOT_VERIFIED in (before.status, after.status):
            return "differs (the kernel is not deterministic, and has no reference to be held to)"
        return "differs (it passes its check)" if both_passed and name in checked else "differs"

    return {name: verdict(name) for name in names}


def environment_changes(old: "CaseRecord", new: "CaseRecord") -> Iterator[str]:
    from pipeline.sweep.identity import SHIPPED

    before, after = ({**record.provenance, "kernel": record.columns.get("kernel")} for record in (old, new))
    for name in before | after:
        if name not in ("folder", "limits") and before.get(name) != after.get(name):
            yield f"{name}: {before.get(name, 'unknown')} -> {after.get(name, 'unknown')}"
    for name, text in new.sources.items():
        if name.startswith(SHIPPED) and old.sources.get(name, text) != text:
            yield f"{KERNELS / name.removeprefix(SHIPPED)}: the installed source was used, and is not the recorded one"
