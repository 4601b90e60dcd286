"""Another kernel as the reference. It runs on copies, and large tensors never leave the device."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.device.allocations import Allocations
from pipeline.device.arguments import bind
from pipeline.device.launch import Launch
from pipeline.device.parameters import check_arguments
from pipeline.errors import ConfigError
from pipeline.tensor.convert import widen
from pipeline.tensor.fill import Fill
from pipeline.tensor.patterns import OUTLIER
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.compare import compare
from pipeline.tensor_ops.guards import poison, trespass
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.transfer import download
from pipeline.verify.allowance import FEW_OUTPUTS, SAMPLE, Allowance, Arithmetic, least_depth, typical_scale
from pipeline.verify.output import CheckedOutput
from pipeline.verify.reference import Expectation, Inputs

KEY = "verify.kernel"
_FRACTION_BITS = 2  # a rounded result with none to spare is always whole
_PIECES = 16  # of a large output, spread over it, that stand for the whole


@dataclass(frozen=True)
class KernelReference:
    launches: tuple[Launch, ...]
    checks: tuple[CheckedOutput, ...]
    used: tuple[str, ...]  # every tensor that the launches name
    arithmetic: Arithmetic
    exact_range: tuple[int, int] | None = None
    name: str = "kernel"
    takes_any_data: ClassVar[bool] = True

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(launch.build for launch in self.launches)

    def expect(self, inputs: Inputs) -> list[Expectation]:
        scratch = Allocations(inputs.device)
        try:
            rig = _Rig(self, inputs, {name: scratch.add_tensor(inputs.tensors[name].spec) for name in self.used})
            rig.run()
            kept = {check: rig.keep(check) for check in self.checks}
            with np.errstate(all="ignore"):
                found = [self._expectation(rig, check, expected) for check, expected in kept.items()]
            return [expectation for expectation in found if expectation]
        finally:
            scratch.release_all()
            scratch.trim()

    def _expectation(self, rig: "_Rig", check: CheckedOutput, expected: TensorRef) -> Expectation | None:
        values = rig.sample(check, expected)
        allowance, depth = Allowance.given(check.tolerance, rig.inputs.depths is not None), 0.0
        if (depths := rig.inputs.depths) is not None:
            check.require_finite(values)
            allowance += self._on_extra_data(rig, check, values, depths.get(check.spec.name, 0))
        elif rig.inputs.is_exact_pass:
            if not (check.needs_default and rig.is_whole(check, values)):
                return None
            allowance = Allowance.exact()
        elif check.needs_default:
            sizes = np.abs(values)
            if check.size < FEW_OUTPUTS:
                sizes = sizes + rig.spread(check, values)
            depth = rig.depth(check, expected)
            allowance = self.arithmetic.allowance_of_rounded(check.spec.dtype, sizes, depth)
            fills = [rig.inputs.fills[spec.name] for spec in rig.floats]
            if allowance.hides_a_unit and all(map(_counts, fills)) and rig.is_whole(check, values):
                allowance = Allowance.exact()
        warnings = check.doubts(values, allowance, KEY) if values.size == check.size else ()
        tolerance = Tolerance(allowance.atol, allowance.rtol)
        return Expectation(check.spec.name, expected, tolerance, check.region, warnings, depth)

    def _on_extra_data(self, rig: "_Rig", check: CheckedOutput, values: np.ndarray, depth: float) -> Allowance:
        if check.spec.dtype.is_integer or not check.size:
            return Allowance()
        sizes = np.abs(values) + (rig.spread(check, values) if check.size < FEW_OUTPUTS else 0)
        usual = self.arithmetic.allowance_of_rounded(check.spec.dtype, sizes, depth)
        # No sensitivity is known, but a mean that cancels, or an outlier, leaves errors on its own scale.
        fills = filter(None, map(rig.inputs.fills.get, self.used))
        growth = max(
            (OUTLIER if each.kind == "outliers" else abs(each.mean) / (each.stddev or 1) for each in fills), default=0
        )
        summed = self.arithmetic.summed_error(check.spec.dtype, depth)
        return usual + Allowance(growth * summed * typical_scale(sizes), growth * summed)


def _counts(fill: Fill | None) -> bool:
    """Whether it gives whole numbers of one sign, whose partial sums stay below their total."""
    if fill and fill.kind == "constant":
        return float(fill.value).is_integer()
    return bool(fill and fill.kind == "integers" and fill.min is not None and fill.min >= 0)


class _Rig:
    """The reference kernel, bound to copies of the tensors."""

    def __init__(self, reference: KernelReference, inputs: Inputs, copies: Mapping[str, TensorRef]) -> None:
        self.reference, self.inputs, self.device, self.copies = reference, inputs, inputs.device, copies
        self.binaries = [compile_kernel(build, self.device.facts) for build in reference.builds]
        for launch, binary in zip(reference.launches, self.binaries, strict=True):
            check_arguments(launch, binary, {name: ref.spec for name, ref in copies.items()})
        self.filled = [ref.spec for name, ref in copies.items() if inputs.fills.get(name)]
        self.floats = [spec for spec in self.filled if not spec.dtype.is_integer and spec.capacity >= FEW_OUTPUTS]

    def run(self, changed: TensorSpec | None = None, to: int = 0, source: int = 0, count: int = 0) -> None:
        """Launches afresh, with `count` elements of one input replaced by others of its own, which are as valid."""
        for name, copy in self.copies.items():
            poison(self.device, copy)
            if self.inputs.fills.get(name):
                self.device.copy(copy.pointer, self.inputs.tensors[name].pointer, copy.spec.nbytes)
        if changed:
            size, original = changed.dtype.bits // 8, self.inputs.tensors[changed.name]
            self.device.copy(
                self.copies[changed.name].pointer + to * size, original.pointer + source * size, count * size
            )
        works = []  # each holds memory that its arguments point to, until the device is done
        for launch, binary in zip(self.reference.launches, self.binaries, strict=True):
            works.append(bind(self.device, launch, self.copies, binary))
            works[-1]()
        self.device.synchronize()

    def keep(self, check: CheckedOutput) -> TensorRef:
        name, copy = check.spec.name, self.copies[check.spec.name]
        if damage := trespass(self.device, copy):
            raise ConfigError(f"{KEY}: the reference kernel writes outside {name}: {damage}. Correct it first.")
        if not self.inputs.fills.get(name) and (
            unwritten := compare(self.device, copy, copy, Tolerance(), check.region, poisoned=0).unwritten
        ):
            raise ConfigError(
                f"{KEY}: the reference kernel leaves {unwritten} elements of {name} unwritten. "
                f"Correct it, or check only the rest with verify.region.{name}."
            )
        expected = self.inputs.allocate(check.spec)
        self.device.copy(expected.pointer, copy.pointer, check.spec.nbytes)
        return expected

    def sample(self, check: CheckedOutput, ref: TensorRef) -> np.ndarray:
        """The region's values, or for a large tensor some of its storage."""
        spec = check.spec
        if spec.size <= _PIECES * SAMPLE or spec.dtype.bits < 8:
            return widen(download(self.device, ref)[check.window], spec.dtype)
        size, count = spec.dtype.bits // 8, SAMPLE // _PIECES
        starts = np.random.default_rng(0).integers(spec.capacity - count, size=_PIECES).tolist()
        pieces = [self.device.download(ref.pointer + start * size, count * size) for start in starts]
        return widen(np.concatenate(pieces).view(spec.dtype.numpy), spec.dtype)

    def depth(self, check: CheckedOutput, expected: TensorRef) -> float:
        """Terms in an output: the share of outputs that one input element reaches, times the input's size."""
        depth = least_depth(self.filled, check.spec.size)
        # Atomics change the last bits of every output from launch to launch; that is no reach.
        noise = self.reference.arithmetic.allowance_of_rounded(
            check.spec.dtype, np.abs(self.sample(check, expected)), 0
        )
        tolerance = Tolerance(noise.atol / 8, noise.rtol / 8)
        for spec in self.floats:
            self.run(spec, int(0.382 * spec.capacity), 0, 1)
            reached = compare(self.device, self.copies[check.spec.name], expected, tolerance, check.region).mismatches
            depth = max(depth, spec.size * reached / check.size)
        return depth

    def spread(self, check: CheckedOutput, values: np.ndarray) -> np.ndarray:
        """How far a few outputs move on like inputs, so that a sum that lands near zero keeps its scale."""
        moves = [np.zeros(values.shape)]
        if self.floats:
            spec = max(self.floats, key=lambda spec: spec.size)
            quarter = spec.capacity // 4
            for part in range(3):
                self.run(spec, (part + 1) * quarter, part * quarter, quarter)
                moves.append(np.abs(self.sample(check, self.copies[check.spec.name]) - values))
        return np.nan_to_num(moves, posinf=0).max(axis=0)

    def is_whole(self, check: CheckedOutput, values: np.ndarray) -> bool:
        """Whether the results are whole on other inputs too, and so not by luck or through rounding."""
        if not self.floats or not check.holds_whole(values, _FRACTION_BITS):
            return False
        for spec in self.floats:
            for trial in range(10 if check.size < FEW_OUTPUTS else 1):
                self.run(spec, spec.capacity // 2, trial, spec.capacity // (4 + trial))
                if not check.holds_whole(self.sample(check, self.copies[check.spec.name]), _FRACTION_BITS):
                    return False
        return True
