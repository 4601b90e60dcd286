import re
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from cuda import pathfinder

from pipeline.compiler.compile import compile_kernel
from pipeline.compiler.program import Build
from pipeline.compiler.toolkit import architectures
from pipeline.measure.machine_code import machine_code

SOURCE = Path(__file__).with_name("tensor_cores.cu")


@pytest.mark.parametrize("arch", ["75", "89", "90a", "100a", "120a"])
def test_instructions_are_counted_as_nvdisasm_lists_them(hopper, arch):
    if (number := int(arch.removesuffix("a"))) not in architectures():
        pytest.skip("this NVRTC is older than the architecture")
    binary = compile_kernel(Build(SOURCE, "everything"), replace(hopper, arch=f"sm_{arch}"))
    listing = subprocess.check_output([pathfinder.find_nvidia_binary_utility("nvdisasm"), "-c", binary.path], text=True)
    names = re.findall(r"\*/\s+(?:@\S+ )?([A-Z0-9]+)", listing)
    found = machine_code([binary], divmod(number, 10))
    assert found["tensor_instructions"] == sum(name.endswith("MMA") for name in names) >= 3
    assert found["local_instructions"] == sum(name in ("LDL", "STL") for name in names) >= 3


def test_the_other_kernels_of_a_source_do_not_count(hopper):
    found = machine_code([compile_kernel(Build(SOURCE, "plain"), hopper)], (9, 0))
    assert (found["tensor_instructions"], found["local_instructions"]) == (0, 0)
