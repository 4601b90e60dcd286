"""Judging what one launch left in memory."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from pipeline.errors import NotSupported
from pipeline.ops.compare import Comparison, checksum, compare
from pipeline.ops.guards import trespass
from pipeline.ops.reference import Expectation, Inputs
from pipeline.results.record import Verification
from pipeline.stages.case import Case
from pipeline.stages.checks import Check
from pipeline.stages.explain import explain
from pipeline.stages.initialize import poisoned
from pipeline.stages.store import store_evidence
from pipeline.tensor.poison import is_nan
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec


def consult_references(case: Case) -> None:
    """Must run while the tensors still hold their initial values."""
    this, data = case.current, case.data
    inputs = Inputs(case.device, case.tensors, this.fills, data.allocate, this.is_exact, data.expectations)
    case.expectations = []
    for check in this.checks:
        name = check.reference.name
        try:
            # A reference that is a user's kernel can hang like any other.
            with case.kept.watch() if getattr(check.reference, "builds", ()) else nullcontext():
                expectations = inputs.consult(check.reference)
        except NotSupported as reason:
            case.outcome.message = case.outcome.message or f"the {name} reference is not_supported: {reason}"
            case.unsupported[name] = str(reason)
            if not check.is_second_opinion:
                case.warn(f"verify.references: {name} is not_supported here, and was left out: {reason}")
            continue
        for expectation in expectations:
            expectation = replace(
                expectation,
                tolerance=check.tolerance or expectation.tolerance,
                region=check.region or expectation.region,
            )
            case.expectations.append((name, expectation))
            for warning in (*expectation.warnings, *_vacuity(case, check, expectation)):
                case.warn(warning)
    if case.expectations:
        case.outcome.message = ""


def _vacuity(case: Case, check: Check, expectation: Expectation) -> list[str]:
    """A GEMM's bound is as wide as its arithmetic needs, which a narrow accumulator can make very wide."""
    gemm, spec = case.plan.gemm, case.tensors[expectation.tensor].spec
    if not gemm or spec.name != gemm.d.name or not spec.size or check.is_second_opinion:
        return []
    if check not in case.data.zeros_pass:
        zero = case.data.allocate(TensorSpec.create("zero", spec.dtype, (1,)))
        case.device.memset(zero.pointer, 0, zero.spec.nbytes)
        everywhere = TensorSpec.create("zeros", spec.dtype, spec.extent, "strided", (0, 0), spec.batch, 0)
        found = compare(
            case.device,
            TensorRef(zero.pointer, everywhere),
            expectation.expected,
            expectation.tolerance,
            expectation.region,
        )
        case.data.zeros_pass[check] = not found.mismatches and found.max_abs_error > 0
    remedy = (
        f"Tighten verify.tolerance.{spec.name}" if check.tolerance else "Use signed random data, or a wider accumulator"
    )
    return [f"All zeros in {spec.name} would pass the {case.current.name} pass. {remedy}."] * case.data.zeros_pass[
        check
    ]


def verify(case: Case, after_timing: bool = False) -> None:
    when = f"after timing, at launch {case.launches}" if after_timing else f"{case.current.name} pass"
    label = "timed" if after_timing else case.current.name
    is_poisoned = poisoned(case)
    for name, tensor in case.plan.all_tensors.items():
        ref, variant = case.tensors[name], case.poison_variant if name in is_poisoned else 0
        if harm := trespass(case.device, ref, variant):
            case.kept.is_suspect = True
            _fail(case, name, label, f"{name}: a write out of bounds ({when})\n{harm}")
        if tensor.role != "workspace":
            case.checksums[name] = checksum(case.device, ref)
        if tensor.role == "input" and case.checksums[name] != case.data.checksums[name]:
            _fail(
                case,
                name,
                label,
                f"{name}: this input was overwritten ({when})\nIf that is meant, set tensors.{name}.role=inout.",
            )

    unchanged = {
        name
        for name, tensor in case.plan.tensors.items()
        if tensor.role in ("output", "inout") and _is_as_before(case, name)
    }
    for reference, expectation in case.expectations:
        name = expectation.tensor
        if name in unchanged:
            continue
        poison = case.poison_variant if name in is_poisoned else None
        found = compare(
            case.device, case.tensors[name], expectation.expected, expectation.tolerance, expectation.region, poison
        )
        _record(case, name, label, reference, found)
        if found.mismatches and not case.has_failed:
            case.fail(explain(case.tensors[name].spec, found, f"{when}, {reference} reference"))
            store_evidence(case, case.outcome.verification[name].parts[label], name, expectation.expected)


def _is_as_before(case: Case, name: str) -> bool:
    """Whether an earlier launch of this pass wrote the same values. Notes a kernel whose results vary."""
    # Unwritten integers differ with the poison; to a checksum all NaNs are alike.
    is_alike = name not in poisoned(case) or is_nan(case.tensors[name].spec.dtype, 1)
    key = (name, 0 if is_alike else case.poison_variant)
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


def _record(case: Case, name: str, label: str, reference: str, found: Comparison) -> None:
    top = case.outcome.verification.setdefault(name, Verification(True))
    part = top.parts.setdefault(label, Verification(True))
    leaf = part.parts.setdefault(reference, Verification(True))
    # cuBLAS is a peer, with errors of its own; the headline errors are against the truth where there is one.
    is_truth = reference != "cublas" or all(other == "cublas" for other, _ in case.expectations)
    for node in (top, part, leaf):
        node.passed &= not found.mismatches
        node.mismatches = max(node.mismatches, found.mismatches)
        if is_truth or node is leaf:
            node.max_abs_error = _worse(node.max_abs_error, found.max_abs_error)
            node.max_rel_error = _worse(node.max_rel_error, found.max_rel_error)
        if found.mismatches and node.error_map is None and found.error_map is not None:
            node.error_map = [[int(count) for count in row] for row in found.error_map]
    top.attrs |= {f"{other}_reference": f"not_supported: {reason}" for other, reason in case.unsupported.items()}
    if name in case.plan.tensors:
        case.report("max_abs_error", _worse(float(case.outcome.metrics.get("max_abs_error", 0)), top.max_abs_error))


def _worse(first: float, second: float) -> float:
    return float(np.maximum(first, second))  # keeps a NaN, as max() may not
