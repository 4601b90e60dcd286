"""Judging what one launch left in memory."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipeline.results.record import Value, Verification
from pipeline.stages.case import Case
from pipeline.stages.expect import look_again
from pipeline.stages.initialize import is_poisoned
from pipeline.stages.store import store_evidence
from pipeline.tensor.poison import is_nan
from pipeline.tensor_ops.compare import Comparison, compare, request_checksum
from pipeline.tensor_ops.guards import request_trespass
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.verify.explain import explain, remedy_for
from pipeline.verify.passes import Check
from pipeline.verify.reference import Expectation
from pipeline.verify.user_check import BEFORE, UserCheck


class _Survey(NamedTuple):
    """What the device has been asked about every tensor."""

    trespasses: dict[str, Callable[[], str | None]]
    checksums: dict[str, Callable[[], str]]


def launch_and_verify(case: Case) -> None:
    with case.cache.watch():
        case.launch()
        # On a GPU, asking costs no time while the kernel runs. On the host it would count against the kernel's limit.
        survey = _survey(case) if case.device.facts.is_gpu else None
        case.device.synchronize()
    case.launches += 1
    _verify(case, survey or _survey(case), after_timing=False)


def verify_last_timed(case: Case) -> None:
    _verify(case, _survey(case), after_timing=True)


def _survey(case: Case) -> _Survey:
    survey = _Survey({}, {})
    for name, tensor in case.plan.all_tensors.items():
        survey.trespasses[name] = request_trespass(case.device, case.tensors[name], case.variants.get(name, 0))
        if tensor.role != "workspace":
            survey.checksums[name] = request_checksum(case.device, case.tensors[name])
    return survey


def _verify(case: Case, survey: _Survey, after_timing: bool) -> None:
    when = f"after timing, at launch {case.launches}" if after_timing else f"{case.current.name} pass"
    label = "timed" if after_timing else case.current.name
    case.checked_launches = case.launches
    for name, tensor in case.plan.all_tensors.items():
        if harm := survey.trespasses[name]():
            case.cache.is_suspect = True
            _fail(case, name, label, f"{name}: a write out of bounds ({when})\n{harm}")
        if tensor.role != "workspace":
            case.checksums[name] = survey.checksums[name]()
        if tensor.role == "input" and case.checksums[name] != case.data.checksums[name]:
            remedy = f"If that is meant, set tensors.{name}.role=inout."
            _fail(case, name, label, f"{name}: this input was overwritten ({when})\n{remedy}")

    unchanged = {name for name in case.plan.outputs if _is_as_before(case, name)}
    for check, each in case.expectations:
        if (name := each.tensor) in unchanged:
            continue
        found = _compare(case, each)
        if found.mismatches and each.second_look and found.max_abs_error < math.inf and not case.has_failed:
            each = look_again(case, check, each, lambda other: _compare(case, other).mismatches > 0)
            found = _compare(case, each)
        _record(case, name, label, check, found)
        if found.mismatches and not case.has_failed:
            where, unread = f"{when}, {check.reference.name} reference", case.plan.operation.unread().values()
            message = explain(case.tensors[name].spec, found, where, is_poisoned(case, name), unread)
            is_ours = check.tolerance is None and name not in case.config.verify.tolerance
            remedy = remedy_for(case.tensors[name].spec, found, is_ours)
            case.fail("\n".join(filter(None, [message, each.caveat, remedy])))
            store_evidence(case, case.outcome.verification[name].parts[label], name, each.expected)
    if case.current.user_check and not case.has_failed and unchanged != set(case.plan.outputs):
        _ask_user_check(case, case.current.user_check, label, when)


def _compare(case: Case, expectation: Expectation) -> Comparison:
    name = expectation.tensor
    poison = case.variants.get(name, 0) if is_poisoned(case, name) else None
    return compare(
        case.device, case.tensors[name], expectation.expected, expectation.tolerance, expectation.region, poison
    )


def _ask_user_check(case: Case, user_check: UserCheck, label: str, when: str) -> None:
    refs = {name: case.tensors[name] for name in case.plan.tensors}
    refs |= {f"{name}{BEFORE}": ref for name, ref in case.data.copies.items() if name in case.plan.outputs}
    with case.cache.users_python(f"the check in {user_check.path.name}"):
        case.judged = user_check.judges()
        objection = user_check.objection(case.device, refs)
    for name in case.judged:
        # Against itself a tensor differs only where it still holds NaN poison, which a check might let through.
        found = _compare(case, Expectation(name, refs[name], Tolerance()))
        count, cause = (
            (found.unwritten, "some elements were never written") if found.unwritten else objection or (0, "")
        )
        top = case.outcome.verification.setdefault(name, Verification(True))
        part = top.parts.setdefault(label, Verification(True))
        part.parts["check"] = Verification(not count, count)
        if count:
            top.mismatches = part.mismatches = count
            _fail(case, name, label, f"{', '.join(case.judged)}: {cause} ({when}, verify.check)")


def _is_as_before(case: Case, name: str) -> bool:
    """Whether an earlier launch of this pass wrote the same values. Notes a kernel whose results vary."""
    # Unwritten integers differ with the poison; to a checksum all NaNs are alike.
    is_alike = not is_poisoned(case, name) or is_nan(case.tensors[name].spec.dtype, 1)
    key = (name, 0 if is_alike else case.variants[name])
    before, case.seen[key] = case.seen.get(key), case.checksums[name]
    is_same = case.seen[key] in (before, case.seen.get((name, 1 - key[1])))
    if is_same or before:
        case.report("deterministic", is_same and bool(case.outcome.metrics.get("deterministic", True)))
    if before and not is_same:
        case.warn(f"{name} differs from launch to launch: the kernel is not deterministic.")
    return is_same


def _fail(case: Case, name: str, label: str, message: str) -> None:
    top = case.outcome.verification.setdefault(name, Verification(False))
    part = top.parts.setdefault(label, Verification(False))
    top.passed = part.passed = False
    part.attrs["message"] = message
    if not case.has_failed:
        case.fail(message)
        store_evidence(case, part, name, None)


def _record(case: Case, name: str, label: str, check: Check, found: Comparison) -> None:
    top = case.outcome.verification.setdefault(name, Verification(True))
    part = top.parts.setdefault(label, Verification(True))
    leaf = part.parts.setdefault(check.reference.name, Verification(True))
    is_truth = not check.is_peer or all(other.is_peer for other, _ in case.expectations)
    for node in (top, part, leaf):
        node.passed &= not found.mismatches
        node.mismatches = max(node.mismatches, found.mismatches)
        if is_truth or node is leaf:
            node.max_abs_error = _worse(node.max_abs_error, found.max_abs_error)
            node.max_rel_error = _worse(node.max_rel_error, found.max_rel_error)
            node.attrs["allowance_used"] = _worse(node.attrs.get("allowance_used", 0), found.allowance_used)
        if found.mismatches and node.error_map is None and found.error_map is not None:
            node.error_map = [[int(count) for count in row] for row in found.error_map]
            node.attrs["shape"] = " x ".join(map(str, case.tensors[name].spec.shape))
    top.attrs |= {f"{other}_reference": f"not_supported: {reason}" for other, reason in case.unsupported.items()}
    if name in case.plan.tensors and is_truth:
        for column in ("max_abs_error", "allowance_used"):
            case.report(column, _worse(case.outcome.metrics.get(column, 0), getattr(found, column)))


def _worse(first: Value, second: Value) -> float:
    return float(np.maximum(float(first), float(second)))  # keeps a NaN, as max() may not
