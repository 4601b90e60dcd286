"""One output under one reference, and the step from its expected values to an expectation."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.device.protocol import Device
from pipeline.errors import ConfigError, NotSupported
from pipeline.tensor.convert import convert, widen
from pipeline.tensor.dtypes import DType
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.transfer import upload, upload_span
from pipeline.verify.allowance import Allowance
from pipeline.verify.lazy import Lazy
from pipeline.verify.pieces import LARGE, Box, first_of, shape_of
from pipeline.verify.reference import Expectation, Inputs

Region = tuple[tuple[int, int], ...]


_F32_HOLDS_WELL = 11  # bits of precision: f32's own rounding is then 2^-13 of the type's


@dataclass(frozen=True)
class Census:
    """What is known of expected values that may never be held all at once."""

    size: int = 0
    nans: int = 0
    unfit: int = 0  # past the type's range
    largest: float = 0  # in magnitude; it means nothing if there are NaNs

    @staticmethod
    def of(values: Any, dtype: DType) -> "Census":
        """For any library's array."""
        if not (size := math.prod(values.shape)):
            return Census()
        ends = [float(end) for part in parts(values) for end in (part.min(), part.max())]
        if all(dtype.lowest < end < dtype.highest for end in ends):
            return Census(size, largest=max(map(abs, ends)))
        low, high = _nearest(values, dtype.lowest), _nearest(values, dtype.highest)
        unfit = sum(int(((part < low) | (part > high)).sum()) for part in parts(values))
        return Census(size, int((values != values).sum()), unfit, max(map(abs, ends)))

    def __add__(self, other: "Census") -> "Census":
        counts = self.size + other.size, self.nans + other.nans, self.unfit + other.unfit
        return Census(*counts, max(self.largest, other.largest))


@dataclass(frozen=True)
class CheckedOutput:
    spec: TensorSpec
    region: Region | None = None
    tolerance: Tolerance | None = None  # the user's own

    @property
    def window(self) -> tuple[slice, ...]:
        return tuple(slice(*bounds) for bounds in self.region or ())

    @property
    def bounds(self) -> Region:
        return self.region or tuple((0, length) for length in self.spec.shape)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stop - start for start, stop in self.region) if self.region else self.spec.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def needs_default(self) -> bool:
        return self.tolerance is None and not self.spec.dtype.is_integer and self.size > 0

    @property
    def expected_spec(self) -> TensorSpec:
        """Of a tensor that holds its expected values well enough for the comparison's one rounding."""
        dtype = self.spec.dtype
        name = dtype.name if dtype.is_integer else "cf64" if dtype.kind == "complex" else "f64"
        if self.size > LARGE and self.needs_default and dtype.precision <= _F32_HOLDS_WELL:
            name = "f32"
        return TensorSpec.create(self.spec.name, name, self.spec.extent, batch=self.spec.batch)

    @property
    def slack_spec(self) -> TensorSpec:
        return TensorSpec.create(self.spec.name, "f32", self.spec.extent, batch=self.spec.batch)

    def holds_whole(self, values: Any, spare_bits: int = 0) -> bool:
        """Whether these are whole numbers, not all zero, in the range where the type holds every whole number."""
        return is_whole(values, 2.0 ** (self.spec.dtype.precision - spare_bits)) and bool(values.any())

    def fit(self, result: object, key: str) -> Any:
        """`shaped`, and widened."""
        try:
            values: Any = result if isinstance(result, Lazy) else np.asarray(result)
            if values.dtype.kind not in "biufc":
                values = values.astype(np.float64, casting="safe")  # ml_dtypes' floats
        except (TypeError, ValueError, RuntimeError):
            kind = type(result).__name__
            raise ConfigError(f"{key}: {self.spec.name} is a {kind}. Give an array of numbers.") from None
        wide = {"f": np.float64, "c": np.complex128}.get(values.dtype.kind, np.int64)
        return self.shaped(values if values.dtype in (wide, np.uint64) else values.astype(wide), key)

    def shaped(self, values: Any, key: str) -> Any:
        """The region's values, from a result of the tensor's shape or the region's. Axes of length 1 do not count."""
        name = self.spec.name
        if len(parts(values)) > self.spec.dtype.parts:
            raise ConfigError(f"{key}: the result is complex, but {name} is {self.spec.dtype.name}. Take its .real.")
        if _squeezed(values.shape) == _squeezed(self.spec.shape):
            return values.reshape(self.spec.shape)[self.window]
        if _squeezed(values.shape) == _squeezed(self.shape):
            return values.reshape(self.shape)
        region = f", and its region {self.shape}" if self.region else ""
        raise ConfigError(
            f"{key}: the result has shape {tuple(values.shape)}, but {name} has {self.spec.shape}{region}. "
            "Make them agree."
        )

    def region_of(self, box: Box) -> Region:
        """From a box of the region to the same elements in the tensor."""
        moved = ((low + start, low + stop) for (start, stop), (low, _) in zip(box, self.bounds, strict=False))
        return (*moved, *self.bounds[len(box) :])

    def upload_box(self, device: Device, ref: TensorRef, box: Box, values: np.ndarray) -> None:
        """Into a tensor of this one's shape. What lies beside the region on the later axes becomes zeros."""
        region, axes = self.region_of(box), len(box)
        values = values.reshape(shape_of(box, self.shape))
        if self.region:
            margins = [(start, length - stop) for (start, stop), length in zip(region, self.spec.shape, strict=True)]
            values = np.pad(values, [(0, 0)] * axes + margins[axes:])
        upload_span(device, ref, first_of(region[:axes], self.spec.shape), values)

    def require_finite(self, values: np.ndarray | Census) -> None:
        """Extra data is no test where the right answer is past the output's type."""
        census = self._census(values)
        if census.nans or census.unfit:
            raise NotSupported(f"{self.spec.name} is not finite on this data")

    def expectation(self, inputs: Inputs, values: np.ndarray, allowance: Allowance, key: str) -> Expectation:
        warnings = self.warnings(inputs, self._census(values), allowance, key)
        expected = self._place(inputs, values, self.expected_spec)
        slack = None if allowance.slack is None else self._place(inputs, allowance.slack, self.slack_spec)
        tolerance = Tolerance(allowance.atol, allowance.rtol, slack)
        return Expectation(self.spec.name, expected, tolerance, self.region, warnings)

    def warnings(self, inputs: Inputs, census: Census, allowance: Allowance, key: str) -> tuple[str, ...]:
        warnings = self.doubts(census, allowance, key) if inputs.depths is None else ()
        if self.spec.dtype.is_integer and census.unfit:
            warnings += (
                f"{key}: {census.unfit} expected values do not fit {self.spec.dtype.name}, and were saturated. "
                "If the kernel wraps around, do so in the reference too, with & or .astype().",
            )
        return warnings

    def doubts(self, values: np.ndarray | Census, allowance: Allowance, key: str) -> tuple[str, ...]:
        """Why passing this check would say little."""
        name, dtype, census = self.spec.name, self.spec.dtype, self._census(values)
        if census.size and census.nans == census.size:
            raise ConfigError(
                f"{key}: every expected value of {name} is NaN, so nothing would be checked. "
                "Look for inputs outside the reference's domain, and give them an init that suits it."
            )
        if census.nans:
            return (
                f"{key}: {census.nans} of {census.size} expected values of {name} are NaN, which checks little there.",
            )
        largest = abs(widen(convert(census.largest, dtype), dtype).item())
        if not census.size or not (largest < math.inf and largest <= allowance.atol + allowance.rtol * largest):
            return ()
        if self.tolerance and census.largest:
            return (f"verify.tolerance.{name}: an output of all zeros would pass it. Tighten it, or leave it out.",)
        return (f"{key}: an output of all zeros would pass for {name}. Use inputs that give larger results.",)

    def _census(self, values: np.ndarray | Census) -> Census:
        return values if isinstance(values, Census) else Census.of(values, self.spec.dtype)

    def _place(self, inputs: Inputs, values: np.ndarray, spec: TensorSpec) -> TensorRef:
        if self.region:
            whole = np.zeros(self.spec.shape, values.dtype)
            whole[self.window] = values
            values = whole
        ref = inputs.allocate(spec)
        upload(inputs.device, ref, values)
        return ref


def parts(values: Any) -> tuple[Any, ...]:
    return (values.real, values.imag) if "complex" in str(values.dtype) else (values,)


def is_whole(values: Any, limit: float = math.inf) -> bool:
    return all(bool(((part == part.round()) & (abs(part) <= limit)).all()) for part in parts(values))


def _nearest(values: Any, bound: float) -> float:
    """PyTorch compares with no integer past int64."""
    return bound if abs(bound) < 2**63 or isinstance(values, np.ndarray) else float(bound)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
