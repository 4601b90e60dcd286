from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import kernelbed


class OnHost:
    put = get = staticmethod(lambda array: array)


class OnGpu:
    def __init__(self):
        self.torch = pytest.importorskip("torch")

    def put(self, array):
        """With the same strides."""
        if not isinstance(array, np.ndarray):
            return array
        bits = self.torch.from_numpy(array.view(f"i{array.itemsize}" if array.itemsize < 16 else array.dtype))
        moved = self.torch.empty_strided(bits.shape, bits.stride(), dtype=bits.dtype, device="cuda").copy_(bits)
        return moved.view(getattr(self.torch, array.dtype.name))

    def get(self, tensor):
        name = str(tensor.dtype).removeprefix("torch.")
        bits = tensor.new_empty(tensor.shape).copy_(tensor).view(self.torch.uint8).cpu().numpy()
        return bits.view(getattr(ml_dtypes, name, name))


@pytest.fixture
def on_device(device_kind):
    """Calls a function with NumPy arrays: as they are on the host, and as PyTorch's on a GPU."""
    place = OnHost() if device_kind == "host" else OnGpu()

    def call(function, *arrays, **named):
        result = function(*map(place.put, arrays), **{name: place.put(value) for name, value in named.items()})
        return tuple(map(place.get, result)) if isinstance(result, tuple) else place.get(result)

    return call


@pytest.fixture
def whole():
    """Small whole numbers, so that every sum is exact."""
    draw = np.random.default_rng(0)
    return lambda *shape, dtype=np.float32: draw.integers(-2, 3, shape).astype(np.float32).astype(dtype)


@pytest.fixture(scope="session")
def results_of(tmp_path_factory):
    """The results file of a sweep."""

    @cache
    def run(file, *overrides, device="host"):
        path = tmp_path_factory.mktemp("results") / "results.h5"
        words = [*overrides, f"device={device}", f"output.path={path}"]
        with kernelbed.run(file and Path(__file__).parent / file, words, multirun=True) as results:
            assert "passed" in results.columns["status"], results.columns["message"]
        return path

    return run
