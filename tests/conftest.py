import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.compiler.sources import source_files
from pipeline.device.allocations import Allocations
from pipeline.device.host.device import host_facts
from pipeline.device.protocol import Geometry
from pipeline.tensor.spec import TensorSpec

SHARED = Path(os.environ.get("KERNELBED_SHARED", Path(__file__).parents[2] / "shared"))

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    from pipeline.device.discovery import gpu_count

    if not gpu_count():
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs a GPU"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the shared data folder")
    return SHARED


@pytest.fixture(scope="session", params=["host", pytest.param("cuda", marks=pytest.mark.gpu)])
def device_kind(request):
    return request.param


@pytest.fixture(scope="session")
def device(device_kind):
    return open_kind(device_kind)


@pytest.fixture(scope="session")
def host():
    return open_kind("host")


@pytest.fixture(scope="session")
def gpu():
    return open_kind("cuda")


def open_kind(kind):
    from pipeline.device.discovery import find_devices, open_device

    return open_device(find_devices(kind).devices[0])


@pytest.fixture(scope="session")
def benches():
    return {}


@pytest.fixture
def run_on(benches, tmp_path):
    """Runs one case in this process, and returns its Outcome."""
    from pipeline.config.request import load_request
    from pipeline.operations.plan import plan_case
    from pipeline.stages.bench import Bench

    def run(device, *overrides, file=None, sources=source_files):
        plan = plan_case(load_request(file, overrides).base, device.facts)
        binaries = {build: compile_kernel(build, device.facts, sources(build)) for build in plan.builds}
        plan.check(binaries)
        if device.facts not in benches or benches[device.facts].is_broken:
            benches[device.facts] = Bench(device)
        return benches[device.facts].run(plan, binaries, tmp_path)

    return run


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


@pytest.fixture
def memory(device):
    allocations = Allocations(device)
    yield allocations
    device.synchronize()
    allocations.release_all()
    allocations.trim()


@pytest.fixture
def new_tensor(memory):
    """Allocates a spec, or TensorSpec.create of the arguments. Names may repeat."""

    def allocate(first, *args, **options):
        spec = first if isinstance(first, TensorSpec) else TensorSpec.create(first, *args, **options)
        memory.add_tensor(spec)
        return memory.forget(spec.name)

    return allocate
