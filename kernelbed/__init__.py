"""kernelbed: a test bed for CUDA kernels. The public API is `__all__` and nothing else."""

from importlib import import_module
from typing import TYPE_CHECKING

from pipeline import KernelbedError, Status, __version__

if TYPE_CHECKING:
    from kernelbed._conv2d import conv2d
    from kernelbed._matmul import matmul
    from pipeline import Case, Results, TensorRef, TensorSpec, open_results, run
    from pipeline.calls.loaded import load

__all__ = [
    "Case",
    "KernelbedError",
    "Results",
    "Status",
    "TensorRef",
    "TensorSpec",
    "__version__",
    "conv2d",
    "load",
    "matmul",
    "open_results",
    "run",
]

_HOMES = {"conv2d": "kernelbed._conv2d", "load": "pipeline.calls.loaded", "matmul": "kernelbed._matmul"}

if not TYPE_CHECKING:  # so that an editor still sees a misspelt name

    def __getattr__(name: str) -> object:
        """Imported on first use, so that reading results loads no CUDA."""
        if name not in __all__:
            raise AttributeError(f"module 'kernelbed' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(_HOMES.get(name, "pipeline")), name)
        return value

    def __dir__() -> list[str]:
        return list(__all__)
