"""Asking a pass's references what the outputs must be."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace

from pipeline.errors import NotSupported
from pipeline.stages.case import Case
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.compare import compare
from pipeline.verify.computed import ComputedReference
from pipeline.verify.passes import Check
from pipeline.verify.reference import Expectation, Inputs, Reference


def compute_expectations(case: Case) -> None:
    """Must run while the tensors still hold their initial values."""
    case.expectations = []
    for check in case.current.checks:
        name = check.reference.name
        try:
            with _watched(case, check.reference):
                expectations = _inputs(case, case.tensors).expectations_of(check.reference)
        except NotSupported as reason:
            if case.current.depths is not None or isinstance(check.reference, ComputedReference):
                raise
            case.unsupported[name] = str(reason)
            if not check.is_optional:
                case.warn(f"The {name} reference is not_supported here, and was left out: {reason}")
            continue
        for own in expectations:
            expectation = replace(own, tolerance=check.tolerance or own.tolerance, region=check.region or own.region)
            case.expectations.append((check, expectation))
            for warning in expectation.warnings:
                case.warn(warning)
            if check.may_be_vacuous:
                _warn_if_vacuous(case, check, expectation)


def look_again(case: Case, check: Check, first: Expectation, fails: Callable[[Expectation], bool]) -> Expectation:
    """After a launch, so tensors that it changed in place are given as their copies."""
    assert first.second_look
    with _watched(case, check.reference):
        return first.second_look(_inputs(case, {**case.tensors, **case.data.copies}), first, fails)


def _inputs(case: Case, tensors: Mapping[str, TensorRef]) -> Inputs:
    this, data = case.current, case.data
    return Inputs(case.device, tensors, this.fills, data.allocate, this.is_exact, data.expectations, this.depths)


def _watched(case: Case, reference: Reference) -> AbstractContextManager:
    if files := getattr(reference, "python_files", ()):
        return case.cache.users_python(f"the reference in {files[0].name}")
    # One that is a user's kernel has a kernel's time limit.
    return case.cache.watch("" if getattr(reference, "builds", ()) else f"the {reference.name} reference")


def _warn_if_vacuous(case: Case, check: Check, expectation: Expectation) -> None:
    if check not in case.data.zeros_pass:
        case.data.zeros_pass[check] = _would_zeros_pass(case, expectation)
    if case.data.zeros_pass[check]:
        name = expectation.tensor
        remedy = f"Tighten verify.tolerance.{name}" if check.tolerance else "Use signed data, or a wider accumulator"
        case.warn(f"All zeros in {name} would pass the {case.current.name} pass. {remedy}.")


def _would_zeros_pass(case: Case, expectation: Expectation) -> bool:
    """Although they are not the answer."""
    spec = case.tensors[expectation.tensor].spec
    zero = case.data.allocate(TensorSpec.create("zero", spec.dtype, 1))
    case.device.memset(zero.pointer, 0, zero.spec.nbytes)
    strides = [0] * len(spec.extent)
    everywhere = TensorSpec.create("zeros", spec.dtype, spec.extent, "strided", strides, spec.batch, batch_stride=0)
    zeros = TensorRef(zero.pointer, everywhere)
    found = compare(case.device, zeros, expectation.expected, expectation.tolerance, expectation.region)
    return not found.mismatches and found.max_abs_error > 0
