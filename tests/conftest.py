import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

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
    from pipeline.device.compiler import compile_kernel
    from pipeline.stages.bench import Bench
    from pipeline.stages.plan import plan_case

    def run(device, *overrides, file=None):
        plan = plan_case(load_request(file, overrides).base, device.facts)
        binaries = {build: compile_kernel(build, device.facts) for build in plan.builds}
        plan.check(binaries)
        if device.facts not in benches:
            benches[device.facts] = Bench(device)
        return benches[device.facts].run(plan, binaries, tmp_path)

    return run
