import json
from functools import cache
from pathlib import Path

import pytest

from pipeline.compiler.compile import compile_kernel
from pipeline.config.request import load_request
from pipeline.device.host.device import host_facts
from pipeline.operations.plan import plan_case
from pipeline.stages.bench import Bench

KERNELS = Path(__file__).parent / "kernels"


@cache
def request_of(file, *additions):
    return load_request(KERNELS / file, ["timing.enabled=false", "output.tensors=none", *additions], False)


def config_of(file, changes):
    """A key that starts with + adds a name, as on the command line."""
    request = request_of(file, *(f"{key}={json.dumps(value)}" for key, value in changes.items() if key[0] == "+"))
    return request.resolve({key: value for key, value in changes.items() if key[0] != "+"}).config


@pytest.fixture
def plan():
    """Plans an experiment file of kernels/, with some keys changed."""
    return lambda file, changes: plan_case(config_of(file, changes), host_facts("sm_90"))


@pytest.fixture(scope="session")
def bench(device):
    return Bench(device)


@pytest.fixture
def run(device, bench, tmp_path):
    """Takes one case to its outcome in this process."""

    def run(file, changes=None):
        plan = plan_case(config_of(file, changes or {}), device.facts)
        binaries = {build: compile_kernel(build, device.facts) for build in plan.builds}
        plan.check(binaries)
        return bench.run(plan, binaries, tmp_path)

    return run
