"""Drivers and cards that are not here, through the real bindings. Either release of the wheels may be installed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from cuda import bindings

IS_CUDA_12 = bindings.__version__.startswith("12")
SCRIPT = """
from pathlib import Path
from pipeline.device.cuda import device
from pipeline.device.discovery import find_devices, open_device
from pipeline.errors import KernelbedError

device._MEMINFO = Path("meminfo")
try:
    [gpu] = find_devices().devices
    print(gpu.name, gpu.driver, f"uuid={gpu.uuid[:4]} free={open_device(gpu).free_bytes()}")
except KernelbedError as error:
    print(error)
"""


@pytest.fixture
def found_with(tmp_path):
    def find(version, *capabilities):
        source = Path(__file__).with_name("stand_in_driver.cpp")
        defines = [f"-DVERSION={version}", f"-DCAPABILITIES={','.join(map(str, capabilities))}"]
        library = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1"]
        subprocess.run(["g++", source, *defines, *library], cwd=tmp_path, check=True)
        (tmp_path / "meminfo").write_text("MemTotal:  9 kB\nMemFree:   1 kB\nMemAvailable:   7 kB\n")
        environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
        return subprocess.check_output([sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, text=True)

    return find


def test_a_cuda_11_driver_is_named_and_not_taken_for_none(found_with):
    assert "this driver is for CUDA 11.8, and CUDA 12 or later is needed" in found_with(11080, 80)


def test_a_cuda_12_driver_runs_on_the_12_wheels_and_otherwise_says_how_to_get_them(found_with):
    found = found_with(12000, 80)
    assert "CUDA 12.0" in found
    assert ("Card80" if IS_CUDA_12 else 'pip install ".[cu12-cublas]"') in found


def test_a_v100_runs_on_the_12_wheels_and_otherwise_is_told_that_13_dropped_it(found_with):
    expected = "Card70 CUDA 13.0" if IS_CUDA_12 else "compute capability 7.0, which CUDA 13 no longer compiles for"
    assert expected in found_with(13000, 70)


@pytest.mark.parametrize(("capability", "cause"), [(60, "needs 7.0 or later"), (990, "NVRTC does not know")])
def test_a_card_that_is_too_old_or_too_new_is_named(found_with, capability, cause):
    found = found_with(13000, capability)
    assert f"Card{capability}" in found
    assert cause in found


def test_an_old_display_card_is_passed_over_and_a_mig_part_has_its_own_uuid(found_with):
    assert found_with(13000, 61, 90) == "Card90 CUDA 13.0 uuid=2222 free=1000\n"


def test_the_file_cache_counts_as_free_where_the_gpu_shares_the_cpus_memory(found_with):
    assert f"free={7 * 1024}\n" in found_with(13000, 121)
