"""What takes the place of the C, C++ and host library headers, which NVRTC does not have."""

import re
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from pathlib import Path

from pipeline.compiler.directives import only_code
from pipeline.compiler.options import sort_options
from pipeline.compiler.program import Build
from pipeline.compiler.sources import INCLUDE
from pipeline.compiler.toolkit import header_folders

STAND_INS = INCLUDE / "stand_ins"

_INCLUDE_LINE = re.compile(r'#[ \t]*include[ \t]*[<"]([^>"\n]+)[>"]')
_TORCH = (
    r"\b(torch|headeronly|at|c10)::(Half|BFloat16|PackedTensorAccessor|Float8_e|acc_type|opmath_type)"
    r"|\b(C10_|CUDA_KERNEL_(LOOP|ASSERT)\b|gpuAtomicAdd\b)"
)
_BRINGS_TORCH = r"torch/|ATen/|c10/|THC/"
_BRINGS_HALF_TYPES = rf"cublas|cudnn|cusparse|unused/|{_BRINGS_TORCH}"
_TRAITS = (
    r"is_\w+|\w+_[tv]\b(?<!size_t)(?<!ptr_t)(?<!diff_t)(?<!\d_t)(?<!int8_t)|enable_if|conditional|decay|declval|swap"
    r"|remove_\w+|make_\w+|\w+_constant|\w+_type|\w+_sequence|pair|move|forward"
)
# Each is slow to compile or takes names from the source, so it is read only where the code shows a need for it,
# and a header that would have brought it is included: (stand-in, code, header).
_ON_DEMAND = (
    ("stand_ins/gnu.cuh", r"\b__(builtin_|extension__|asm|volatile__|const\b|signed__|typeof)|\boffsetof\b", ""),
    ("cuda_fp16.h", rf"\b(__)?half2?\b|2half|{_TORCH}", _BRINGS_HALF_TYPES),
    ("cuda_bf16.h", rf"bfloat16|{_TORCH}", _BRINGS_HALF_TYPES),
    ("stand_ins/torch.cuh", _TORCH, _BRINGS_TORCH),
    ("stand_ins/torch_fp8.cuh", r"\b(torch|headeronly|at|c10)::Float8_e", _BRINGS_TORCH),
    ("stand_ins/algorithm.cuh", r"(?<!cuda::)\bstd::(min|max|clamp)\b", ""),
    ("stand_ins/limits.cuh", r"(?<!::)\b(std::)?numeric_limits\b", ""),
    (
        "stand_ins/traits.cuh",
        rf"(?<!cuda::)\bstd::({_TRAITS})\b|(?<![:\w])(is_same|enable_if|conditional)(_[tv])?<",
        "",
    ),
    ("stand_ins/containers.cuh", r"(?<!cuda::)\bstd::(array|tuple|make_tuple|tie|get)\b", ""),
    ("stand_ins/dependent_launch.cuh", r"\bcuda(GridDependencySynchronize|TriggerProgrammaticLaunchCompletion)\b", ""),
    ("stand_ins/tensor_map.cuh", r"\bCUtensorMap\b", r"cuda\.h|cudaTypedefs\.h"),
)
# Libraries that take seconds to compile, and that often serve only the host code or the file's other kernels:
# (header, code that needs it).
_HEAVY = (
    (r"thrust/", r"\bthrust\b"),
    (r"cub/", r"\b(cub\b|CUB_)"),
    (r"cooperative_groups", r"\bcooperative_groups\b"),
    (r"cut(e|lass)/", r"\b(cute\b|cutlass\b|CUTE_|CUTLASS_)"),
    (r"curand", r"curand"),
    (r"mma\.h", r"\bnvcuda\b"),
)


def without_unused_libraries(files: Mapping[Path, str], libraries: Collection[str]) -> dict[Path, str]:
    code = _INCLUDE_LINE.sub("", "\n".join(map(only_code, files.values())))
    unused = [header for header, use in _HEAVY if not re.search(use, code)]

    def drop(line: re.Match[str]) -> str:
        is_unused = line[1] in libraries and any(re.match(header, line[1]) for header in unused)
        return f"#include <unused/{line[1]}>" if is_unused else line[0]

    return {path: _INCLUDE_LINE.sub(drop, text) for path, text in files.items()}


def is_host_header(name: str) -> bool:
    if _host_headers().fullmatch(name):
        return True
    return Path("/usr/include", name).is_file() and not any((folder / name).exists() for folder in header_folders())


def is_on_include_path(header: Path, build: Build) -> bool:
    folders = (build.source.parent, *sort_options(build).include_dirs, INCLUDE, *header_folders())
    return any((folder / header).is_file() for folder in folders) or is_host_header(str(header))


@lru_cache(maxsize=256)
def stand_ins_for(texts: tuple[str, ...], host_headers: Collection[str]) -> tuple[str, ...]:
    """The headers to read before a source that is written for nvcc."""
    code, included = "\n".join(map(only_code, texts)), "\n".join(host_headers)
    needed = (name for name, use, header in _ON_DEMAND if re.search(header, included) and re.search(use, code))
    return ("stand_ins/c_library.cuh", *needed)


@cache
def _host_headers() -> re.Pattern[str]:
    patterns = re.sub(r"#.*", "", (STAND_INS / "host_headers.txt").read_text()).split()
    return re.compile("|".join(re.escape(pattern).replace(r"\*", ".*") for pattern in patterns))
