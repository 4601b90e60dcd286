"""Where the shipped configs and CUDA sources are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel holds them inside the package, a checkout beside it.
_HOME = _PACKAGE if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent

CONF = _HOME / "conf"
KERNELS = _HOME / "kernels"
