"""Running an experiment from pytest or a notebook."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from pipeline.cli.names import check_swept_names
from pipeline.config.overrides import Override
from pipeline.config.request import load_request
from pipeline.errors import ConfigError
from pipeline.results.reader import Results, open_results
from pipeline.sweep.run import run_sweep


def run(
    file: str | os.PathLike[str] | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    multirun: bool = False,
    inputs: Mapping[str, Any] | None = None,
) -> Results:
    """Runs what `kernelbed [-m] FILE OVERRIDES...` runs, silently, and opens its results.

    `overrides` are the command line's words, or a mapping of keys to plain values. `inputs` gives tensors their
    values by name, as NumPy or DLPack arrays. A bad config raises KernelbedError; a wrong kernel is a case's status.
    """
    settings: list[str | Override]
    if isinstance(overrides, Mapping):
        settings = [Override(key.lstrip("+"), _plain(value), key.startswith("+")) for key, value in overrides.items()]
    else:
        settings = [overrides] if isinstance(overrides, str) else list(overrides)
    with TemporaryDirectory(prefix="kernelbed-inputs-") as folder:
        for index, (name, array) in enumerate((inputs or {}).items()):
            np.save(path := Path(folder, f"{index}.npy"), _as_numpy(name, array))
            settings += [Override(f"tensors.{name}.init", None), Override(f"tensors.{name}.init.kind", "file")]
            settings.append(Override(f"tensors.{name}.init.path", str(path)))
        request = load_request(None if file is None else Path(file), settings, multirun)
        check_swept_names(request)
        return open_results(run_sweep(request))


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value


def _as_numpy(name: str, array: Any) -> np.ndarray:
    if hasattr(array, "detach"):  # torch exports neither a tensor with a gradient nor, to NumPy, bf16 and fp8
        array = array.detach().cpu()
        array = array.float() if array.is_floating_point() and array.element_size() < 4 else array
    try:
        is_foreign = hasattr(array, "__dlpack__") and not isinstance(array, np.ndarray)
        values = np.from_dlpack(array, device="cpu") if is_foreign else np.asarray(array)
        return values if values.dtype.isbuiltin == 1 and values.dtype.kind in "biufc" else values.astype(np.float64)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise ConfigError(f"inputs[{name!r}]: this is not an array of numbers that NumPy can read: {error}") from None
