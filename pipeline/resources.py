"""Where the shipped configs and CUDA sources are, and where another process finds our modules."""

import os
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds them inside the package, a checkout beside it.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent

CONF = _HOME / "conf"
KERNELS = _HOME / "kernels"


def child_environment() -> dict[str, str]:
    """For a Python process that is to import what this one does."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
