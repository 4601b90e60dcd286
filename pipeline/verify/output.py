"""One output under one reference, and the step from its expected values to an expectation."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.errors import ConfigError, NotSupported
from pipeline.tensor.convert import convert, widen
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.transfer import upload
from pipeline.verify.allowance import Allowance
from pipeline.verify.reference import Expectation, Inputs

Region = tuple[tuple[int, int], ...]


@dataclass(frozen=True)
class CheckedOutput:
    spec: TensorSpec
    region: Region | None = None
    tolerance: Tolerance | None = None  # the user's own

    @property
    def window(self) -> tuple[slice, ...]:
        return tuple(slice(*bounds) for bounds in self.region or ())

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(stop - start for start, stop in self.region) if self.region else self.spec.shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def needs_default(self) -> bool:
        return self.tolerance is None and not self.spec.dtype.is_integer and self.size > 0

    def holds_whole(self, values: np.ndarray, spare_bits: int = 0) -> bool:
        """Whether these are whole numbers, not all zero, in the range where the type holds every whole number."""
        return bool(values.any()) and is_whole(values, 2.0 ** (self.spec.dtype.precision - spare_bits))

    def fit(self, result: object, key: str) -> np.ndarray:
        """The region's values, from a result of the tensor's shape or the region's. Axes of length 1 do not count."""
        name = self.spec.name
        try:
            values = np.asarray(result)
            if values.dtype.kind not in "biufc":
                values = values.astype(np.float64, casting="safe")  # ml_dtypes' floats
        except (TypeError, ValueError, RuntimeError):
            raise ConfigError(f"{key}: {name} is a {type(result).__name__}. Give an array of numbers.") from None
        if values.dtype.kind == "c" and self.spec.dtype.kind != "complex":
            raise ConfigError(f"{key}: the result is complex, but {name} is {self.spec.dtype.name}. Take its .real.")
        if values.dtype != np.uint64:
            values = values.astype({"f": np.float64, "c": np.complex128}.get(values.dtype.kind, np.int64), copy=False)
        if _squeezed(values.shape) == _squeezed(self.spec.shape):
            return values.reshape(self.spec.shape)[self.window]
        if _squeezed(values.shape) == _squeezed(self.shape):
            return values.reshape(self.shape)
        region = f", and its region {self.shape}" if self.region else ""
        raise ConfigError(
            f"{key}: the result has shape {values.shape}, but {name} has {self.spec.shape}{region}. Make them agree."
        )

    def require_finite(self, values: np.ndarray) -> None:
        """Extra data is no test where the right answer is past the output's type."""
        dtype = self.spec.dtype
        parts = (values.real, values.imag) if np.iscomplexobj(values) else (values,)
        if values.size and not all(dtype.lowest <= part.min() and part.max() <= dtype.highest for part in parts):
            raise NotSupported(f"{self.spec.name} is not finite on this data")

    def expectation(self, inputs: Inputs, values: np.ndarray, allowance: Allowance, key: str) -> Expectation:
        dtype = self.spec.dtype
        warnings = self.doubts(values, allowance, key) if inputs.depths is None else ()
        if dtype.is_integer and (lost := np.count_nonzero((values < dtype.lowest) | (values > dtype.highest))):
            warnings += (
                f"{key}: {lost} expected values do not fit {dtype.name}, and were saturated. "
                "If the kernel wraps around, do so in the reference too, with & or .astype().",
            )
        wide = dtype.name if dtype.is_integer else "cf64" if dtype.kind == "complex" else "f64"
        expected = self._place(inputs, values, wide)
        slack = None if allowance.slack is None else self._place(inputs, allowance.slack, "f32")
        tolerance = Tolerance(allowance.atol, allowance.rtol, slack)
        return Expectation(self.spec.name, expected, tolerance, self.region, warnings)

    def doubts(self, values: np.ndarray, allowance: Allowance, key: str) -> tuple[str, ...]:
        """Why passing this check would say little."""
        name = self.spec.name
        nans = np.count_nonzero(np.isnan(values))
        if values.size and nans == values.size:
            raise ConfigError(
                f"{key}: every expected value of {name} is NaN, so nothing would be checked. "
                "Look for inputs outside the reference's domain, and give them an init that suits it."
            )
        if nans:
            return (f"{key}: {nans} of {values.size} expected values of {name} are NaN, which checks little there.",)
        if not values.size or not self._zeros_pass(values, allowance):
            return ()
        if self.tolerance and values.any():
            return (f"verify.tolerance.{name}: an output of all zeros would pass it. Tighten it, or leave it out.",)
        return (f"{key}: an output of all zeros would pass for {name}. Use inputs that give larger results.",)

    def _zeros_pass(self, values: np.ndarray, allowance: Allowance) -> bool:
        for part in (values.flat[:1024], values):  # the first few nearly always settle it
            size = np.abs(widen(convert(part, self.spec.dtype), self.spec.dtype))
            if not np.all(np.isfinite(size) & (size <= allowance.atol + allowance.rtol * size)):
                return False
        return True

    def _place(self, inputs: Inputs, values: np.ndarray, dtype: str) -> TensorRef:
        if self.region:
            whole = np.zeros(self.spec.shape, values.dtype)
            whole[self.window] = values
            values = whole
        ref = inputs.allocate(TensorSpec.create(self.spec.name, dtype, self.spec.extent, batch=self.spec.batch))
        upload(inputs.device, ref, values)
        return ref


def is_whole(values: np.ndarray, limit: float = math.inf) -> bool:
    return bool(np.all((values == np.round(values)) & (np.abs(values) <= limit)))


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)
