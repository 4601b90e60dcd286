"""Running a formula on one pass's inputs: whole on the host, in pieces, or on the device."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from pipeline.subjects.python.arrays import Arrays
from pipeline.tensor.convert import convert, widen
from pipeline.tensor.ref import TensorRef
from pipeline.tensor.spec import TensorSpec
from pipeline.tensor_ops.transfer import download, download_span
from pipeline.verify.lazy import Lazy, as_lazy
from pipeline.verify.output import Census, CheckedOutput
from pipeline.verify.pieces import LARGE, Box, Piece, Recipe, Started, first_of, index_of, shape_of, split
from pipeline.verify.reference import Inputs
from pipeline.verify.rounding import Rounding, rounding_steps, tracked_if_rounding
from pipeline.verify.torch_rounding import rounding_in_torch

Results = dict[CheckedOutput, Any]  # arrays of the evaluation's own kind
Rows = Mapping[CheckedOutput, Sequence[Box]]
# Alters, in place, a flat run of a tensor's values. It is also given the index of the first, and the tensor's size.
Change = Callable[[Any, int, int], None]
Changes = Mapping[str, Change]

_EVALUATIONS = 4  # of a pass, with its probes


class Formula(Protocol):
    """Frozen, hashable and picklable."""

    @property
    def key(self) -> str: ...

    @property
    def arrays(self) -> str:
        """The library whose arrays it takes."""

    def reads(self) -> tuple[str, ...]:
        """The tensors that it needs."""

    def __call__(self, tensors: Mapping[str, Any], rounding: Rounding | None = None) -> Mapping[str, object]:
        """The outputs by name. It leaves NumPy's arrays as they are."""


class OnHost:
    """Every array is whole, so any formula will do."""

    has_cheap_rows = False  # whether a few rows of a result cost much less than all of them

    def __init__(self, formula: Formula, outputs: Sequence[CheckedOutput], inputs: Inputs) -> None:
        self.formula, self.outputs, self.inputs, self.device = formula, outputs, inputs, inputs.device
        self.refs = {name: inputs.tensors[name] for name in formula.reads()}
        self._loaded: dict[str, np.ndarray] = {}

    def tensor(self, name: str, change: Change | None = None) -> Any:
        if name not in self._loaded:
            self._loaded[name] = widen(download(self.device, ref := self.refs[name]), ref.spec.dtype)
        return _changed(self._loaded[name].copy(), change) if change else self._loaded[name]

    def asarray(self, values: np.ndarray) -> Any:
        return values

    def results(self, changes: Changes | None = None, rounding: Rounding | None = None) -> Results:
        tensors = {name: self.tensor(name, (changes or {}).get(name)) for name in self.refs}
        given = self.formula(tensors, rounding)
        return {each: self._fit(each, given[each.spec.name]) for each in self.outputs if each.spec.name in given}

    def on_host(self, results: Results, rows: Rows | None = None, rounding: Rounding | None = None) -> Results:
        """As NumPy arrays: those rows, one after another, or all."""
        return results

    def recognisable(self, output: CheckedOutput, values: Any, boxes: Sequence[Box] | None) -> Any:
        """A result, as `Rounding.stored` holds it."""
        return np.sort(self.on_host({output: values}, {output: boxes} if boxes else None)[output], axis=None)

    def place(self, output: CheckedOutput, values: Any, box: Box) -> tuple[TensorRef, Census]:
        """That box of a large result, in a tensor to compare with. The rest of it is zeros."""
        raise NotImplementedError

    def axes(self, values: Any) -> int:
        """How many of a result's first axes a box may cut."""
        return values.recipe.axes if isinstance(values, Lazy) else len(values.shape)

    def cost(self, values: Any, boxes: Sequence[Box]) -> float | None:
        """The elements that computing these boxes of a result takes, where that is known."""
        return None

    def _zeros(self, spec: TensorSpec) -> TensorRef:
        ref = self.inputs.allocate(spec)
        self.device.memset(ref.pointer, 0, spec.nbytes)
        return ref

    def _fit(self, output: CheckedOutput, result: object) -> Any:
        return output.fit(result, self.formula.key)


class InPieces(OnHost):
    """Large tensors are never whole on the host. Raises CannotSplit for a formula that needs them so."""

    has_cheap_rows = True
    _read = _read_at_once = 0  # elements: so far, and for the sums over rows that the last evaluation did

    def results(self, changes: Changes | None = None, rounding: Rounding | None = None) -> Results:
        self._read = 0
        results, self._read_at_once = super().results(changes, rounding), self._read
        return results

    def tensor(self, name: str, change: Change | None = None) -> Any:
        ref = self.refs[name]
        return Lazy(self._reading(ref, change)) if ref.spec.size > LARGE else super().tensor(name, change)

    def on_host(self, results: Results, rows: Rows | None = None, rounding: Rounding | None = None) -> Results:
        with rounding_steps(rounding, {}) if rounding else nullcontext():
            return {
                each: as_lazy(values).recipe.values(rows[each] if rows else None) for each, values in results.items()
            }

    def place(self, output: CheckedOutput, values: Any, box: Box) -> tuple[TensorRef, Census]:
        ref, census = self._zeros(output.expected_spec), Census()

        def finish(piece: np.ndarray) -> tuple[np.ndarray, Census]:
            return convert(piece, ref.spec.dtype), Census.of(piece, output.spec.dtype)

        boxes = list((recipe := as_lazy(values).recipe).boxes([box]))
        for each, (piece, counted) in zip(boxes, recipe.pieces(finish, boxes), strict=True):
            output.upload_box(self.device, ref, each, piece)
            census += counted
        return ref, census

    def cost(self, values: Any, boxes: Sequence[Box]) -> float | None:
        elements = sum(math.prod(shape_of(box, values.shape)) for box in boxes)
        return _EVALUATIONS * self._read_at_once + elements * values.recipe.growth if isinstance(values, Lazy) else None

    def _reading(self, ref: TensorRef, change: Change | None) -> Recipe:
        spec = ref.spec

        def read(box: Box, _: Started) -> Piece:
            first, shape = first_of(box, spec.shape), shape_of(box, spec.shape)
            stored = download_span(self.device, ref, first, math.prod(shape))
            self._read += stored.size

            def widened() -> np.ndarray:
                values = widen(stored, spec.dtype)
                if change:
                    change(values, first, spec.size)
                return tracked_if_rounding(values.reshape(shape))

            return widened

        def permuted(order: tuple[int, ...]) -> Recipe:
            extent, strides, _ = zip(*(spec.axes[axis] for axis in order), strict=True)
            other = TensorSpec.create(spec.name, spec.dtype, extent, "strided", strides)
            return self._reading(replace(ref, spec=other), change)

        dtype = widen(np.zeros(0, spec.dtype.numpy), spec.dtype).dtype
        return Recipe(spec.shape, dtype, read, len(spec.shape), permuted=permuted if spec.strides else None)


class OnDevice(OnHost):
    """With PyTorch's or CuPy's arrays. Only samples of a large result come to the host."""

    has_cheap_rows = True

    def __init__(self, formula: Formula, outputs: Sequence[CheckedOutput], inputs: Inputs, arrays: Arrays) -> None:
        super().__init__(formula, outputs, inputs)
        self.arrays = arrays

    def tensor(self, name: str, change: Change | None = None) -> Any:
        """Made afresh, since keeping it would double the memory that a function needs."""
        values = self.arrays.widened(self.device, self.refs[name])
        return _changed(values, change) if change else values

    def asarray(self, values: np.ndarray) -> Any:
        return self.arrays.on_device(values)

    def results(self, changes: Changes | None = None, rounding: Rounding | None = None) -> Results:
        tensors = {name: self.tensor(name, (changes or {}).get(name)) for name in self.refs}
        with rounding_in_torch(rounding) if rounding and self.formula.arrays == "torch" else nullcontext():
            given = self.formula(tensors)
        del tensors
        return {each: self._fit(each, given[each.spec.name]) for each in self.outputs if each.spec.name in given}

    def on_host(self, results: Results, rows: Rows | None = None, rounding: Rounding | None = None) -> Results:
        def taken(values: Any, boxes: Sequence[Box]) -> np.ndarray:
            parts = [self.arrays.to_numpy(values[index_of(box)]).ravel() for box in boxes]
            return np.concatenate(parts).reshape(-1, *values.shape[len(boxes[0]) :])

        return {
            each: taken(values, rows[each]) if rows else self.arrays.to_numpy(values)
            for each, values in results.items()
        }

    def recognisable(self, output: CheckedOutput, values: Any, boxes: Sequence[Box] | None) -> Any:
        return values

    def place(self, output: CheckedOutput, values: Any, box: Box) -> tuple[TensorRef, Census]:
        spec, dtype = output.expected_spec, output.spec.dtype
        if dtype.is_integer:  # compare saturates and rounds them, as no library does
            wide = "f64" if "float" in str(values.dtype) else "u64" if dtype.name == "u64" else "s64"
            spec = TensorSpec.create(spec.name, wide, spec.extent, batch=spec.batch)
        ref = self._zeros(spec)
        self.arrays.view(ref)[output.window][index_of(box)] = values[index_of(box)]
        parts = split(box, output.shape, 16 * LARGE, len(output.shape))  # so that counting takes little memory
        return ref, sum((Census.of(values[index_of(part)], dtype) for part in parts), Census())

    def _fit(self, output: CheckedOutput, result: object) -> Any:
        if not hasattr(result, "shape") or isinstance(result, np.ndarray | np.generic):
            return self.arrays.on_device(super()._fit(output, result))
        return output.shaped(self.arrays.widen(self.arrays.on_device(result)), self.formula.key)


def _changed(values: Any, change: Change) -> Any:
    change(values.reshape(-1), 0, math.prod(values.shape))
    return values
