from dataclasses import replace

import numpy as np
import pytest

from pipeline.device.compiler import compile_kernel
from pipeline.device.host import host_facts
from pipeline.device.program import Build
from pipeline.device.protocol import Geometry


@pytest.fixture(scope="session")
def hopper():
    """Enough to compile cubins, with no GPU."""
    return replace(host_facts("sm_90"), kind="cuda")


@pytest.fixture
def write(tmp_path):
    def write_file(text, name="k.cu"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write_file


@pytest.fixture(scope="session")
def execute():
    def run(device, build: Build, *arguments, grid=1, block=1, **geometry):
        """Arrays are passed as pointers and updated in place; NumPy scalars by value. Returns the first argument."""
        arrays = {at: value for at, value in enumerate(arguments) if isinstance(value, np.ndarray)}
        pointers = {at: device.allocate(array.nbytes) for at, array in arrays.items()}
        for at, array in arrays.items():
            device.upload(pointers[at], array)
        values = [(np.uint64(pointers[at]) if at in arrays else value).tobytes() for at, value in enumerate(arguments)]
        sizes = [(*np.atleast_1d(size).tolist(), 1, 1)[:3] for size in (grid, block)]
        device.load(compile_kernel(build, device.facts)).bind(Geometry(*sizes, **geometry), values)()
        for at, array in arrays.items():
            array[...] = device.download(pointers[at], array.nbytes).view(array.dtype).reshape(array.shape)
            device.free(pointers[at])
        return arguments[0] if arguments else None

    return run
