"""Where the compilers and the libraries' headers are, and which releases they are."""

import os
import re
import shutil
import sysconfig
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from cuda import bindings, pathfinder

from pipeline.errors import KernelbedError, NotInstalled, how_to_install

IS_CUDA_12 = bindings.__version__.startswith("12.")
CUBLAS_EXTRA = "cu12-cublas" if IS_CUDA_12 else "cublas"
# Where both releases are installed, 13's NVRTC and headers are the ones that are found.
HOW_TO_GET_CUDA_12 = f"Use the CUDA 12.9 wheels, in a new virtual environment. {how_to_install('cu12-cublas')}."
_RELEASE = "12.9" if IS_CUDA_12 else "13.0"
_LIBRARY_WHEELS = ("cublas", "cufft", "curand", "cusolver", "cusparse", "nvtx", "cuda_profiler_api")
_INSTALL = f'pip install "cuda-toolkit[nvrtc,cudart,cccl,{"nvcc" if IS_CUDA_12 else "crt"}]=={_RELEASE}.*"'


@cache
def nvrtc_library() -> Path:
    try:
        return Path(pathfinder.load_nvidia_dynamic_lib("nvrtc").abs_path or "")
    except pathfinder.DynamicLibNotFoundError:
        raise KernelbedError(f"NVRTC, the CUDA compiler, was not found. Run: {_INSTALL}") from None


@cache
def nvcc() -> Path:
    """The one that CUDACXX names, else the wheel's, else a toolkit's."""
    if chosen := os.environ.get("CUDACXX"):
        if not (found := shutil.which(chosen)):
            raise NotInstalled(f"CUDACXX: there is no program {chosen}. Name an nvcc, or unset it.")
    elif not (found := pathfinder.find_nvidia_binary_utility("nvcc") or shutil.which("nvcc")):
        wheels = "The CUDA 12 wheels have none" if IS_CUDA_12 else how_to_install("nvcc")
        raise NotInstalled(f"kernel.compiler: nvcc was not found. {wheels}. A CUDA toolkit on PATH has one.")
    return Path(found).resolve()


def installed_major() -> int:
    """The CUDA that a driver must have: the later of the bindings' and NVRTC's."""
    return max(int(bindings.__version__.partition(".")[0]), _nvrtc().nvrtcVersion()[1])


def architectures() -> list[int]:
    """Those that NVRTC compiles for, such as 90."""
    return _nvrtc().nvrtcGetSupportedArchs()[1]


def _nvrtc() -> ModuleType:
    nvrtc_library()
    return import_module("cuda.bindings.nvrtc")


@cache
def header_folders() -> tuple[Path, ...]:
    """Each part is found on its own, as some may come from wheels and others from a toolkit."""
    folders: list[Path] = []
    for part, witness in (("cudart", "cuda_fp16.h"), ("cccl", "cuda/std/version"), ("nvcc", "crt/mma.h")):
        if not any((folder / witness).exists() for folder in folders) and (
            found := pathfinder.find_nvidia_header_directory(part)
        ):
            folders.append(Path(found))
    if folders and folders[0].parent.name == "cuda_runtime":  # each CUDA 12 wheel has a folder of its own
        wheels = (folders[0].parents[1] / name / "include" for name in _LIBRARY_WHEELS)
        folders += filter(Path.is_dir, wheels)
    if (cutlass := find_spec("cutlass_library")) and cutlass.origin:
        source = Path(cutlass.origin).parent / "source"
        folders += [source / "include", source / "tools/util/include"]
    return tuple(folders)


@cache
def nvcc_header_folders() -> tuple[Path, ...]:
    """With PyTorch's and Python's, which an extension's source includes."""
    if not (torch := find_spec("torch")) or not torch.origin:
        return header_folders()
    include = Path(torch.origin).parent / "include"
    return (*header_folders(), include, include / "torch/csrc/api/include", Path(sysconfig.get_path("include")))


@cache
def nvcc_release() -> tuple[object, ...]:
    """Changes with nvcc, its host compiler, its settings or PyTorch."""
    files = [nvcc(), *(folder / "torch/version.h" for folder in nvcc_header_folders()), Path(shutil.which("g++") or "")]
    settings = sorted(item for item in os.environ.items() if re.match(r"NVCC_|C(PLUS_INCLUDE_)?PATH$", item[0]))
    return *(file_identity(path) for path in files if path.is_file()), *settings


@cache
def headers_release() -> tuple[object, ...]:
    """Changes when a header package is replaced."""
    witnesses = ("cuda_runtime_api.h", "cuda/std/__cccl/version.h", "crt/mma.h", "cutlass/version.h")
    return tuple(file_identity(path) for f in header_folders() for name in witnesses if (path := f / name).exists())


def file_identity(path: Path) -> tuple[str, int, int]:
    status = path.stat()
    return str(path), status.st_size, status.st_mtime_ns


def how_to_get(header: str) -> str:
    if header.startswith(("cute/", "cutlass/")):
        return f"CuTe and CUTLASS are an extra. {how_to_install('cutlass')}"
    if library := re.match("(?:cuda_)?(cublas|cufft|curand|cusolver|cusparse|nvtx|profiler)", header):
        return f'Run: pip install "cuda-toolkit[{library[1]}]=={_RELEASE}.*"'
    if header.startswith(("torch/", "ATen/", "c10/")):
        return "Install PyTorch, whose headers are then found."
    if header.startswith(("cuda", "cub/", "crt/", "nv/", "cooperative_groups", "mma.h")):
        return f"If it is one of CUDA's own headers, run: {_INSTALL}"
    return "Add its folder to kernel.include_dirs. If only host code needs it, an empty file of that name will do."
