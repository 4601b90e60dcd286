"""Where the shipped configs and CUDA sources are."""

from importlib.resources import files
from pathlib import Path

CONF = Path(str(files("pipeline.conf")))
KERNELS = Path(str(files("pipeline.kernels")))
