"""Comparison and checksums, on the device."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from hashlib import blake2b
from math import prod
from typing import Any

import numpy as np

from pipeline.compiler.program import Build
from pipeline.device.protocol import Device
from pipeline.tensor.convert import convert, widen
from pipeline.tensor.dtypes import DType
from pipeline.tensor.packing import decode
from pipeline.tensor.poison import is_nan, poison_word
from pipeline.tensor.ref import TensorRef
from pipeline.tensor_ops.tensor_kernels import address, request_report, tensor_build
from pipeline.tensor_ops.tolerance import Tolerance
from pipeline.tensor_ops.walk import MAX_AXES, Order, Region, plan_walk

CHECKSUM_BUILD = tensor_build("checksum")

_MAP_CELLS = 32
_ERRORS = [("max_abs_error", "f8"), ("max_rel_error", "f8")]
_TOTALS = [("mismatches", "u8"), *_ERRORS, ("unwritten", "u8"), ("allowance_used", "f8")]
_DETAILS = [("first", "u8", 10), ("lowest", "u8", MAX_AXES), ("highest", "u8", MAX_AXES)]
_SHORT_REPORT = np.dtype(_TOTALS)
_FULL_REPORT = np.dtype([*_TOTALS, *_DETAILS, ("map", "u8", (_MAP_CELLS, _MAP_CELLS))])  # kb::Report

Number = int | float | complex


@dataclass(frozen=True)
class Mismatch:
    coordinate: tuple[int, ...]
    expected: Number  # rounded to the computed type
    computed: Number
    allowance: float = field(default=0, compare=False)


@dataclass(frozen=True)
class Comparison:
    """Errors are against the expected value rounded once to the computed type, and infinite for an unmatched NaN."""

    count: int
    mismatches: int
    max_abs_error: float
    max_rel_error: float  # over the elements that are not expected to be 0
    unwritten: int = 0  # mismatches that still hold the poison
    allowance_used: float = 0  # the least share of the allowances with which every element would pass
    first: list[Mismatch] = field(default_factory=list)  # those with the lowest logical indices
    bounds: tuple[tuple[int, int], ...] = ()  # the least and greatest position of a mismatch on each axis
    error_map: list[list[int]] | None = None  # mismatches counted over a coarse grid on the last two axes


def compare_build(computed: DType, expected: DType) -> Build:
    wide: tuple[str, ...] = ("cf64",) if computed.kind == "complex" else ("f64", "s64")
    wide += ("f32",) if computed.kind == "float" and computed.precision < 24 else ()
    if expected != computed and expected.name not in wide:
        raise ValueError(f"{computed} values are compared with their own type or {' or '.join(wide)}, not {expected}")
    return tensor_build("compare", computed, expected)


def compare(
    device: Device,
    computed: TensorRef,
    expected: TensorRef,
    tolerance: Tolerance,
    region: Region | None = None,
    poisoned: int | None = None,
) -> Comparison:
    """`poisoned` is the variant of poison that the computed tensor started with. A NaN poison never passes."""
    spec, slack = computed.spec, tolerance.slack
    _check_operands(computed, expected, slack, region)
    build = compare_build(spec.dtype, expected.spec.dtype)
    rule = struct.pack(
        "ddQQii",
        tolerance.atol,
        tolerance.rtol,
        slack.pointer if slack else 0,
        poison_word(spec.name, spec.dtype, poisoned or 0) % 2**spec.dtype.part.bits,
        poisoned is not None,
        poisoned is not None and is_nan(spec.dtype, poisoned),
    )

    def run(order: Order, shape: tuple[int, ...], report: np.dtype) -> Any:
        walk = plan_walk(spec, order, 128 // expected.spec.dtype.bits, region, expected.spec)
        packed_shape = struct.pack(f"{1 + len(shape)}q", len(shape), *shape).ljust(8 + 8 * MAX_AXES, b"\0")
        arguments = address(computed), address(expected), walk.argument, rule, packed_shape
        return request_report(device, build, walk.items, report.itemsize // 8, *arguments)().view(report)[0]

    count = prod(stop - start for start, stop in region) if region else spec.size
    totals: tuple[int, float, float, int, float] = run("unindexed", (), _SHORT_REPORT).item()
    if not totals[0]:
        return Comparison(count, *totals)

    report, rank = run("memory", spec.shape, _FULL_REPORT), len(spec.shape)
    first = [_mismatch(device, computed, expected, tolerance, int(~kept)) for kept in report["first"] if kept]
    bounds = tuple(zip((~report["lowest"][:rank]).tolist(), report["highest"][:rank].tolist(), strict=True))
    rows, columns = (1, *spec.shape)[-2:]
    return Comparison(count, *totals, first, bounds, report["map"][:rows, :columns].tolist())


def checksum(device: Device, ref: TensorRef) -> str:
    """Of the logical values, shape and type: the same for every layout and device. All NaNs count as one."""
    return request_checksum(device, ref)()


def request_checksum(device: Device, ref: TensorRef) -> Callable[[], str]:
    spec = ref.spec
    walk = plan_walk(spec, "memory", 128 // spec.dtype.bits if spec.dtype.bits in (8, 16, 32) else 1)
    total = request_report(device, CHECKSUM_BUILD, walk.items, 1, address(ref), walk.argument, _format(spec.dtype))
    return lambda: blake2b(f"{spec.dtype} {list(spec.shape)} {total()[0]}".encode(), digest_size=8).hexdigest()


@cache
def _format(dtype: DType) -> bytes:
    part = dtype.part
    value_mask = 2**part.bits - 2**part.unused_bits
    magnitude_mask = 0 if dtype.is_integer else value_mask % 2 ** (part.bits - 1)
    with np.errstate(invalid="ignore"):
        infinity = np.array([0 if dtype.is_integer else np.inf]).astype(part.numpy)
    last_number = int.from_bytes(infinity.tobytes(), "little") - int(np.isnan(infinity[0]))  # e4m3 has no infinity
    return struct.pack("QQQii", value_mask, magnitude_mask, last_number, part.bits, dtype.parts)


def _check_operands(computed: TensorRef, expected: TensorRef, slack: TensorRef | None, region: Region | None) -> None:
    shape = computed.spec.shape
    if expected.spec.shape != shape:
        raise ValueError(f"{computed.spec.name} has shape {shape}, and what is expected of it {expected.spec.shape}")
    if slack and (slack.spec.axes != expected.spec.axes or slack.spec.dtype.name != "f32"):
        raise ValueError("the slack must be f32, and laid out like the expected tensor")
    if region and not all(0 <= start <= stop <= length for (start, stop), length in zip(region, shape, strict=True)):
        raise ValueError(f"the region {region} does not lie within the shape {shape}")


def _mismatch(device: Device, computed: TensorRef, expected: TensorRef, tolerance: Tolerance, index: int) -> Mismatch:
    dtype = computed.spec.dtype
    pair = convert(_element(device, expected, index), dtype), _element(device, computed, index)
    coordinate = tuple(map(int, np.unravel_index(index, computed.spec.shape)))
    # A bool is shown as its byte, which may be neither 0 nor 1.
    wanted, got = ((each.view(np.uint8) if dtype.name == "bool" else widen(each, dtype)).item() for each in pair)
    slack = _element(device, tolerance.slack, index).item() if tolerance.slack else 0
    return Mismatch(coordinate, wanted, got, tolerance.atol + tolerance.rtol * abs(wanted) + slack)


def _element(device: Device, ref: TensorRef, index: int) -> np.ndarray:
    dtype, location = ref.spec.dtype, ref.at_index(index)
    raw = device.download(location.address, dtype.numpy.itemsize)
    return decode(raw >> location.bit & 2**dtype.bits - 1 if dtype.bits < 8 else raw.view(dtype.numpy), dtype)
