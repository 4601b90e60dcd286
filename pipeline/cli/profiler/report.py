"""cutlass_profiler's report: its file names, columns, formulas and units."""

import csv
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

from pipeline.cli.profiler import conv, grouped
from pipeline.cli.profiler.config import LAYOUT_NAMES, SCALE_BLOCK
from pipeline.cli.profiler.translation import TUNABLES, TYPE_NAMES
from pipeline.config.schema import Config
from pipeline.errors import ConfigError, Status
from pipeline.tensor.dtypes import DType, dtype

Row = dict[str, Any]

_START = "Problem,Provider,OperationKind,Operation,Disposition,Status,"
_GEMM = (
    "gemm_kind,m,n,k,A,B,C,D,alpha,beta,split_k_mode,split_k_slices,batch_count,raster_order,runtime_input_datatype_a,"
    "runtime_input_datatype_b,use_pdl,enable_sm90_mixed_dtype_shuffle_test,swizzle_size,"
)
_SPARSE = "gemm_kind,m,n,k,A,B,C,E,alpha,beta,split_k_slices,batch_count,"
_GROUPED = (
    "gemm_kind,m,n,k,num_groups,A,B,C,D,alpha,beta,runtime_input_datatype_a,runtime_input_datatype_b,raster_order,"
    "swizzle_size,use_pdl,problem-sizes,problem-sizes-file,"
)
_BLOCKWISE = (
    "gemm_kind,m,n,k,scale_vec_size_m,scale_vec_size_n,scale_vec_size_k,A,B,C,D,alpha,beta,split_k_mode,split_k_slices,"
    "batch_count,runtime_input_datatype_a,runtime_input_datatype_b,raster_order,swizzle_size,use_pdl,"
)
_END = (
    "op_class,accum,cta_m,cta_n,cta_k,cluster_m,cluster_n,cluster_k,cluster_m_fallback,cluster_n_fallback,"
    "cluster_k_fallback,stages,warps_m,warps_n,warps_k,inst_m,inst_n,inst_k,min_cc,max_cc,"
    "Bytes,Flops,Flops/Byte,Runtime,GB/s,GFLOPs"
)
_OWN = {
    "gemm": _GEMM,
    "spgemm": _SPARSE,
    "grouped_gemm": _GROUPED,
    "blockwise_gemm": _BLOCKWISE,
    "conv2d": conv.COLUMNS,
}
COLUMNS = {kind: (_START + own + _END).split(",") for kind, own in _OWN.items()}

_METADATA_BITS, _SCALE_BITS = 16, 32


def make_row(kind: str, config: Config, measured: Mapping[str, Any]) -> Row:
    """`measured` is the case's summary row; it is empty for a case that was not run."""
    problem: Mapping[str, Any] = config.problem
    own = conv.cells(config) if kind == "conv2d" else _gemm_cells(kind, config)
    kernel = measured.get("kernel", config.kernel.builtin)
    is_host = measured.get("device") == "host"
    moved, flops = own["Bytes"], own["Flops"]
    runtime = measured.get("time_ms", 0)
    has_throughput = runtime > 0 and not is_host
    accumulator = measured.get("problem.accumulator", problem.get("accumulator"))
    return {
        "Provider": {"cublas": "cuBLAS", "cudnn": "cuDNN"}.get(kernel, "kernelbed"),
        "OperationKind": kind,
        "Operation": f"{kernel}_on_host" if is_host else kernel,
        **_verdict(Status(measured["status"]) if measured else None),
        **own,
        **{name: repr(problem[name]).removesuffix(".0") for name in ("alpha", "beta")},
        **{column: _whole(measured.get(f"kernel.params.{tunable}", "")) for column, tunable in TUNABLES.items()},
        "split_k_slices": _whole(measured.get("kernel.params.split_k", config.kernel.params.get("split_k") or 1)),
        "op_class": _op_class(kind, measured.get("math")),
        "accum": TYPE_NAMES.get(accumulator, accumulator),
        "Flops/Byte": flops // moved if moved else 0,
        "Runtime": f"{runtime:.6g}",
        "GB/s": f"{moved / 2**30 / runtime * 1000:.6g}" if has_throughput else "",
        "GFLOPs": f"{flops / runtime / 1e6:.6g}" if has_throughput else "",
        "message": measured.get("message", ""),
    }


def _gemm_cells(kind: str, config: Config) -> Row:
    problem: Mapping[str, Any] = config.problem
    types = {name: dtype(str(config.tensors[name].dtype), f"tensors.{name}.dtype") for name in "ABCD"}
    layouts = {name: str(config.tensors[name].layout) for name in types}
    moved, flops = _traffic(kind, problem, types)
    cells = {
        "gemm_kind": {"spgemm": "spgemm", "grouped_gemm": "grouped"}.get(kind, "universal"),
        **{name: problem[name] for name in "mnk"},
        **{name: f"{TYPE_NAMES[types[name].name]}:{LAYOUT_NAMES.get(layouts[name], layouts[name])}" for name in types},
        "E": f"u{_METADATA_BITS}:row",
        "batch_count": problem["batch"],
        "runtime_input_datatype_a": "invalid",
        "runtime_input_datatype_b": "invalid",
        "enable_sm90_mixed_dtype_shuffle_test": "false",
        "Bytes": moved,
        "Flops": flops,
    }
    if kind == "blockwise_gemm":
        cells |= {f"scale_vec_size_{axis}": size for axis, size in SCALE_BLOCK.items()}
    elif kind == "grouped_gemm":
        cells |= _grouped_cells(config, types)
    return cells | {"test case": "{m}x{n}x{k} {A} {B} {C}".format_map(cells)}


def _grouped_cells(config: Config, types: Mapping[str, DType]) -> Row:
    if not (sizes := grouped.sizes_of(config)):
        raise ConfigError("tensors.offsets.init: the report lists each group's size. Give them with --problem-sizes.")
    counts = [_traffic("gemm", {**config.problem, "m": m}, types) for m, _, _ in sizes if m]
    return {
        "m": sizes[0][0] if len(set(sizes)) == 1 else "",
        "num_groups": len(sizes),
        "problem-sizes": "'" + "".join(f"[{m}x{n}x{k}]" for m, n, k in sizes) + "'",
        "Bytes": sum(moved for moved, _ in counts),
        "Flops": sum(flops for _, flops in counts),
    }


def _traffic(kind: str, problem: Mapping[str, Any], types: Mapping[str, DType]) -> tuple[int, int]:
    m, n, k, batch = (problem[name] for name in ("m", "n", "k", "batch"))
    a, b, c = (types[name].bits for name in "ABC")
    b_and_c = b * n // 8 * k + (2 if problem["beta"] else 1) * (c * m // 8) * n
    if kind == "spgemm":
        moved = a * m // 8 * k // 2 + b_and_c + _METADATA_BITS * m // 8 * k // 2 // (128 // a)
    else:
        moved = a * m // 8 * k + b_and_c
    if kind == "blockwise_gemm":
        moved += sum(_SCALE_BITS * problem[axis] // SCALE_BLOCK[axis] // 8 * k // SCALE_BLOCK["k"] for axis in "mn")
    return moved * batch, 2 * (m * n * k + m * n) * batch * (4 if types["A"].kind == "complex" else 1)


def _verdict(status: Status | None) -> Row:
    if status is None:
        return {"Disposition": "not_run", "Status": "success"}
    if status.ran:
        return {"Disposition": status.value, "Status": "success"}
    return (
        {"Disposition": "failed", "Status": "internal"}
        if status.failed
        else dict.fromkeys(("Disposition", "Status"), status.value)
    )


def _op_class(kind: str, math: str | None) -> str:
    return {"simt": "simt", "tensor_op": "sptensorop" if kind == "spgemm" else "tensorop"}.get(math or "", "")


def _whole(value: Any) -> Any:
    """A summary column with gaps holds its whole numbers as floats."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def report_path(flag: str, given: str, cut_at: str, suffix: str) -> Path:
    path = Path((given.rpartition(cut_at)[0] if cut_at in given else given) + suffix).expanduser()
    if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
        raise ConfigError(f"{flag}: cannot write {path}. Check that its folder exists.")
    return path


def check_appendable(path: Path, columns: Sequence[str]) -> None:
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        if next(csv.reader(file), list(columns)) != list(columns):
            raise ConfigError(f"--append: {path} has other columns. Use the same --tags, or another --output.")


def write_csv(file: TextIO, columns: Sequence[str], rows: Sequence[Row], with_header: bool = True) -> None:
    writer = csv.DictWriter(file, columns, extrasaction="ignore", lineterminator="\n")
    if with_header:
        writer.writeheader()
    writer.writerows(rows)


def write_junit(path: Path, rows: Sequence[Row]) -> None:
    elements = {"incorrect": "failure", "failed": "error"}
    elements |= dict.fromkeys(("not_run", "not_supported", "invalid_problem"), "skipped")
    outcomes = [elements.get(row["Disposition"]) for row in rows]
    counts = {"tests": len(rows), "failures": outcomes.count("failure"), "errors": outcomes.count("error")}
    suite = ElementTree.Element("testsuite", {name: str(count) for name, count in counts.items()}, name="kernelbed")
    for row, outcome in zip(rows, outcomes, strict=True):
        name = f"{row['Problem']}: {row['test case']}"
        case = ElementTree.SubElement(suite, "testcase", name=name, classname=row["Operation"])
        if outcome:
            ElementTree.SubElement(case, outcome, message=row["Disposition"]).text = row["message"]
    ElementTree.ElementTree(suite).write(path, "utf-8", xml_declaration=True)
