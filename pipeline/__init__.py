"""kernelbed: a test bed for CUDA kernels. The public API is `__all__` and nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline.errors import KernelbedError, Status

if TYPE_CHECKING:
    from pipeline.api import run
    from pipeline.results.reader import Results, open_results
    from pipeline.stages.case import Case
    from pipeline.tensor.ref import TensorRef
    from pipeline.tensor.spec import TensorSpec

__version__ = "0.1.0"

__all__ = [
    "Case",
    "KernelbedError",
    "Results",
    "Status",
    "TensorRef",
    "TensorSpec",
    "__version__",
    "open_results",
    "run",
]

# Imported on first use, so that `--help` and reading results load no CUDA.
_HOMES = {
    "Case": "stages.case",
    "Results": "results.reader",
    "TensorRef": "tensor.ref",
    "TensorSpec": "tensor.spec",
    "open_results": "results.reader",
    "run": "api",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'pipeline' has no attribute {name!r}")
    return getattr(import_module(f"pipeline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
