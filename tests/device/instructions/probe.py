"""A probe is a few lines of PTX with their operands. A family's probes share one kernel, and run singly."""

import base64
import hashlib
import re
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import ml_dtypes
import numpy as np

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.device.protocol import Geometry, TensorMapSpec

from .operands import bits_of, column, unsigned

FAULT = "fault"
_NUMPY = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}


@dataclass(frozen=True)
class Error:
    """The documented error of an approximate instruction."""

    relative: float = 0
    absolute: float = 0


@dataclass(frozen=True)
class Probe:
    """`code` sees the registers that probes.cu declares."""

    name: str
    code: str
    operands: np.ndarray
    results: np.ndarray  # as they are before the launch
    blocks: int = 1
    threads: int = 32
    shared: np.ndarray | None = None  # a row for each block
    shows_shared: bool = False
    is_cluster: bool = False
    tensor_map: TensorMapSpec | None = None  # its pointer is an offset into the results
    kind: str = ""  # the results' type, where that matters to the comparison
    error: Error | None = None

    def summary(self, results):
        """What the record keeps."""
        if self.error:
            return base64.b64encode(results).decode()
        if self.kind == "f64":  # which NaN comes out depends on the order in which ptxas puts the operands
            results = np.where(np.isnan(results.view(np.float64)), np.nan, results.view(np.float64))
        return hashlib.sha256(results).hexdigest()[:8]

    def agrees(self, summary, recorded):
        if not self.error or FAULT in (summary, recorded):
            return summary == recorded
        dtype = _NUMPY[self.kind.removesuffix("x2")]
        limits = ml_dtypes.finfo(dtype)
        with np.errstate(all="ignore"):
            ours, theirs = (np.frombuffer(base64.b64decode(text), dtype).astype(float) for text in (summary, recorded))
            # The documented error is from the true value, which the host rounds.
            relative = self.error.relative + float(limits.eps) / 2
            absolute = self.error.absolute + float(limits.smallest_subnormal)
            return np.allclose(ours, theirs, relative, absolute, equal_nan=True)


def expand(pattern):
    """`a{b,c}{,d}` gives ab, abd, ac and acd."""
    parts = re.split(r"\{([^{} ]*,[^{} ]*)\}", pattern)
    return ["".join(choice) for choice in product(*(p.split(",") if i % 2 else [p] for i, p in enumerate(parts)))]


def vector(name, count):
    return "{" + ", ".join(f"{name}{i}" for i in range(count)) + "}"


def registers(name, values, count):
    """Deals the bytes of `values` to `count` registers of each thread."""
    words = values.reshape(-1).view(np.uint64 if values.itemsize == 8 else np.uint32).reshape(-1, count)
    return {f"{name}{i}": words[:, i] for i in range(count)}


def on_registers(name, code, inputs, outputs, threads=128, **options):
    """`inputs` gives each register's value in every thread, and `outputs` each register's type. "pred" is a type."""
    count = len(next(iter(inputs.values())))
    declared, before, after, offset = set(), [], [], 0
    for register, values in inputs.items():
        declared.add(register)
        bits = 8 * values.itemsize
        before.append(f"mad.wide.u32 at, id, {values.itemsize}, in;")
        if values.dtype == bool:
            before.append(f".reg .pred {register}; ld.global.u8 t, [at+{offset}]; setp.ne.u32 {register}, t, 0;")
        else:
            before.append(f".reg .b{max(bits, 16)} {register}; ld.global.b{bits} {register}, [at+{offset}];")
        offset += values.nbytes
    offset = 0
    for register, kind in outputs.items():
        bits = 8 if kind == "pred" else bits_of(kind)
        if register not in declared:
            before.append(f".reg .{'pred' if kind == 'pred' else f'b{max(bits, 16)}'} {register};")
        after.append(f"mad.wide.u32 at, id, {bits // 8}, out;")
        if kind == "pred":
            after.append(f"selp.u32 t, 1, 0, {register}; st.global.u8 [at+{offset}], t;")
        else:
            after.append(f"st.global.b{bits} [at+{offset}], {register};")
        offset += count * bits // 8
    operands = np.concatenate([np.ascontiguousarray(values).view(np.uint8) for values in inputs.values()])
    kinds = set(outputs.values())
    options = {"results": np.zeros(offset, np.uint8), "kind": kinds.pop() if len(kinds) == 1 else "", **options}
    text = "\n".join([*before, code, *after])
    return Probe(name, text, operands, blocks=count // threads, threads=threads, **options)


def forms(pattern, result, *kinds, operands=None, error=None, count=2048):
    """A probe for each expansion of `pattern`, as `opcode d, a, b, ...`.

    A kind is a type, an array, "pred", or the place of a type in the opcode: -1 is its last word.
    """
    for opcode in expand(pattern):
        d, *sources = (opcode.split(".")[kind] if isinstance(kind, int) else kind for kind in (result, *kinds))
        inputs = {name: _operand(kind, at, count) for at, (name, kind) in enumerate(zip("abce", sources, strict=False))}
        for listed in expand(operands or ", ".join(["d", *inputs])):
            outputs = {"d": d, **({"p": "pred"} if "|p" in listed else {})}
            name = f"{opcode} {listed}" if operands else opcode
            yield on_registers(name, f"{opcode} {listed};", inputs, outputs, error=error)


def _operand(kind, position, count):
    if isinstance(kind, np.ndarray):
        return kind
    return column("u32", position + 2, count) % 3 == 0 if kind == "pred" else column(kind, position, count)


def as_bytes(values, kind="u8"):
    return np.asarray(values).astype(unsigned(kind)).view(np.uint8)


class Family:
    """Compiles the probes into one kernel, and runs them one at a time."""

    def __init__(self, probes, device, folder):
        self._device = device
        self._numbers = {code: number for number, code in enumerate(dict.fromkeys(probe.code for probe in probes))}
        cases = [f'PROBE({number}, "{" ".join(code.split())}")\n' for code, number in self._numbers.items()]
        source = Path(folder) / "family.cu"
        source.write_text(Path(__file__).with_name("probes.cu").read_text().replace("  // PROBES\n", "".join(cases)))
        self._kernel = device.load(compile_kernel(Build(source, "probe"), device.facts))

    def run(self, probe):
        """The bytes of the results, and then of shared memory if the probe shows it."""
        device = self._device
        shared = np.zeros((probe.blocks, 0), np.uint8) if probe.shared is None else probe.shared.view(np.uint8)
        arrays = (probe.operands, probe.results, shared)
        pointers = [device.allocate(array.nbytes) for array in arrays]
        for pointer, array in zip(pointers, arrays, strict=True):
            device.upload(pointer, np.ascontiguousarray(array))
        spec = probe.tensor_map
        arguments = [
            device.tensor_map(replace(spec, pointer=pointers[1] + spec.pointer)) if spec else bytes(128),
            *(np.uint64(pointer).tobytes() for pointer in pointers),
            *(np.int32(value).tobytes() for value in (shared.shape[1], self._numbers[probe.code])),
        ]
        grid = (probe.blocks, 1, 1)
        room = shared.shape[1] + 1024 if shared.size else 0
        self._kernel.bind(Geometry(grid, (probe.threads, 1, 1), room, grid if probe.is_cluster else None), arguments)()
        shown = [1, 2] if probe.shows_shared else [1]
        results = np.concatenate([device.download(pointers[at], arrays[at].nbytes) for at in shown])
        for pointer in pointers:
            device.free(pointer)
        return results
